"""Whole objects under one prefix, alike in a folder and in each cloud's bucket."""

import contextlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, TypeVar

import fsspec

from jitlap.errors import ArtifactError
from jitlap.record.secrets import scrub, secret_values
from jitlap.store.artifacts.location import Location
from jitlap.store.files import walk
from jitlap.worker.errors import summarise

_AT_ONCE = 8

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def each(work: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """Several at a time, since a bucket takes tens of milliseconds for the smallest request."""
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def _sizes_in(folder: str) -> Iterator[tuple[str, int]]:
    for path in walk(folder, follow_links=True):
        try:
            yield path.relative_to(folder).as_posix(), path.stat().st_size
        except FileNotFoundError:  # a push or a sweep has just moved it, unless it is a link that leads nowhere
            if path.is_symlink():
                raise


class Objects:
    def __init__(self, location: Location) -> None:
        self.location = location
        options: dict[str, Any] = {"use_listings_cache": False, "skip_instance_cache": True}
        with self._as_artifact_error():
            self._system = fsspec.filesystem(location.scheme, **options)

    def sizes(self, folder: str) -> dict[str, int]:
        """Of all that is under it, by its name there."""
        start = self._path(folder) + "/"
        with self._as_artifact_error():
            if self.location.scheme == "file":  # fsspec takes a folder that it cannot list for an empty one
                return dict(_sizes_in(start.rstrip("/")))
            listing = self._system.find(start, detail=True)
        return {name[len(start) :]: info["size"] for name, info in listing.items() if info["type"] == "file"}

    def size(self, name: str) -> int | None:
        with self._as_artifact_error(), contextlib.suppress(FileNotFoundError):
            return int(self._system.info(self._path(name))["size"])
        return None

    def read(self, name: str) -> bytes | None:
        with self._as_artifact_error(), contextlib.suppress(FileNotFoundError):
            return bytes(self._system.cat_file(self._path(name)))
        return None

    def download(self, name: str, target: Path) -> bool:
        with self._as_artifact_error(), contextlib.suppress(FileNotFoundError):
            self._system.get_file(self._path(name), str(target))
            return True
        return False

    def write(self, name: str, data: bytes) -> None:
        with self.writing(name) as file:
            file.write(data)

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """The object appears whole, or not at all."""
        with tempfile.NamedTemporaryFile(prefix="jitlap-") as file:
            yield file
            file.flush()
            with self._as_artifact_error():
                if self.location.scheme == "file":
                    self._place(file.name, Path(self._path(name)))
                else:
                    self._system.put_file(file.name, self._path(name))

    def remove(self, names: Sequence[str]) -> None:
        def delete(name: str) -> None:
            with self._as_artifact_error(), contextlib.suppress(FileNotFoundError):
                self._system.rm_file(self._path(name))

        each(delete, names)

    def _place(self, source: str, target: Path) -> None:
        partial = Path(self._path(f"blobs/partial-{secrets.token_hex(8)}"))  # where a sweep finds it, if it is left
        for folder in (partial.parent, target.parent):
            folder.mkdir(parents=True, exist_ok=True)
        with open(source, "rb") as old, partial.open("wb") as new:
            shutil.copyfileobj(old, new)
            new.flush()
            os.fsync(new.fileno())
        partial.replace(target)

    def _path(self, name: str) -> str:
        return f"{self.location.root}/{name}"

    @contextlib.contextmanager
    def _as_artifact_error(self) -> Iterator[None]:
        """Each driver has errors of its own, with no class in common."""
        try:
            yield
        except Exception as error:
            hidden = secret_values(os.environ)
            said = summarise(scrub(str(error), hidden)).rstrip(".") or type(error).__name__
            is_folder = self.location.scheme == "file"
            if isinstance(error, FileNotFoundError) and not is_folder:
                said = f"there is no such bucket ({said})"
            advice = "Check the folder and its disk" if is_folder else "Check the URL and the login"
            raise ArtifactError(f"the artifact store {self.location} cannot be used: {said}. {advice}") from None
