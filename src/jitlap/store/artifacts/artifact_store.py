"""Puts sets of files into the store by content, and gets them back verified.

A push and a sweep stay out of each other's way with no lock, which a bucket lacks. A push first writes what it will
need, and then waits while a sweep is announced. A sweep announces itself first, and then reads what is needed.
"""

import contextlib
import hashlib
import json
import secrets
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import zstandard

from jitlap.errors import ArtifactError
from jitlap.record.job import FORMAT, check_format
from jitlap.record.manifest import Blob, Manifest
from jitlap.store.artifacts.location import Location
from jitlap.store.artifacts.objects import Objects, each
from jitlap.store.files import walk

MARK = "jitlap.json"
SWEEP_LASTS = timedelta(minutes=10)
"""After this, an announcement that was not renewed is that of a sweep that was killed."""

_BLOCK = 1 << 20


class Damaged(ArtifactError):
    """One thing in the store, and not the store itself."""


class ArtifactStore:
    def __init__(self, location: Location) -> None:
        self.location, self.objects = location, Objects(location)
        mark = self.objects.read(MARK)
        self.is_new = mark is None
        with contextlib.suppress(ValueError):
            check_format(location, json.loads(mark or "{}"))

    def names(self, folder: str) -> list[str]:
        """Those of the manifests in it, from the store's top."""
        return sorted(f"{folder}/{name[:-5]}" for name in self.objects.sizes(folder) if name.endswith(".json"))

    def manifest(self, name: str) -> Manifest | None:
        if (data := self.objects.read(f"{name}.json")) is None:
            return None
        try:
            return Manifest.model_validate(check_format(f"{self.location}/{name}.json", json.loads(data)))
        except (ValueError, RecursionError):
            raise Damaged(f"{self.location}/{name}.json is damaged. Restore it from a backup, or remove it") from None

    def push(self, name: str, files: Mapping[str, Path], made: datetime, needs: Sequence[str] = ()) -> None:
        """The manifest is written last, so whoever sees it finds all its files."""
        blobs = dict(zip(files, each(blob_of, files.values()), strict=True))
        if self.is_new:
            self.objects.write(MARK, json.dumps({"format": FORMAT}).encode())
            self.is_new = False
        with self.announced("pushes", Manifest(time=datetime.now(UTC), files=blobs, needs=list(needs))):
            while self._is_being_swept():
                time.sleep(1)
            distinct = {blob.digest: (blob, files[path]) for path, blob in blobs.items()}
            each(lambda pair: self._upload(*pair), distinct.values())
            self.write(name, Manifest(time=made, files=blobs, needs=list(needs)))

    def write(self, name: str, manifest: Manifest) -> None:
        self.objects.write(f"{name}.json", manifest.model_dump_json().encode())

    @contextlib.contextmanager
    def announced(self, folder: str, manifest: Manifest) -> Iterator[str]:
        self.write(name := f"{folder}/{secrets.token_hex(8)}", manifest)
        try:
            yield name
        finally:
            self.objects.remove([f"{name}.json"])

    def fetch(self, files: Mapping[str, Blob], folder: Path) -> None:
        """Into a folder that the caller shows only once this has returned."""
        each(lambda path: self._download(files[path], path, folder / path), files)

    def _is_being_swept(self) -> bool:
        notices = filter(None, map(self.manifest, self.names("sweeps")))
        return any(datetime.now(UTC) - notice.time < SWEEP_LASTS for notice in notices)

    def _upload(self, blob: Blob, path: Path) -> None:
        if self.objects.size(blob.name):
            return
        digest = hashlib.sha256()
        with self.objects.writing(blob.name) as packed, path.open("rb") as file:
            with zstandard.ZstdCompressor().stream_writer(packed, closefd=False) as writer:
                while block := file.read(_BLOCK):
                    digest.update(block)
                    writer.write(block)
            if digest.hexdigest() != blob.digest:
                raise ArtifactError(f"{path} changed while it was pushed. Wait for what writes it")

    def _download(self, blob: Blob, what: str, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="jitlap-") as scratch:
            if not self.objects.download(blob.name, packed := Path(scratch, "blob")):
                raise Damaged(f"{self.location} lacks {what}, which is {blob.name}. Restore that from a backup")
            with (
                contextlib.suppress(zstandard.ZstdError),
                target.open("wb") as file,
                zstandard.open(packed, "rb") as reader,
            ):
                while file.tell() <= blob.size and (block := reader.read(_BLOCK)):
                    file.write(block)
        if blob_of(target).digest != blob.digest:
            raise Damaged(
                f"{what} is damaged in {self.location}: {blob.name} has other content. Restore that from a backup"
            )


def files_in(folder: Path) -> dict[str, Path]:
    """Without locks, and without links, which could lead to any file of the machine."""
    paths = (path for path in sorted(walk(folder)) if path.is_file() and not path.is_symlink())
    return {name: path for path in paths if (name := path.relative_to(folder).as_posix()) not in ("lock", ".lock")}


def blob_of(path: Path) -> Blob:
    with path.open("rb") as file:
        return Blob(digest=hashlib.file_digest(file, "sha256").hexdigest(), size=file.tell())
