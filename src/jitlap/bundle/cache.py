"""The bundle cache on disk, shared by any number of jitlap processes.

bundles/KEY-DIGEST/     a bundle: KEY says what was asked for, DIGEST what came out and from which files
bundles/partial-ID/     a bundle or graph being written, which becomes visible by one rename
bundles/KIND-KEY/       an environment or a checkout, under files/, which is whole once the file `whole` is there
locks/KEY               held while that key is being built

A process holds a shared lock on each folder that it uses. Locks die with their process, so a folder that can be
locked exclusively is safe to remove.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from jitlap.bundle import fingerprints
from jitlap.errors import InputError
from jitlap.record.units import parse_quota

DEFAULT_LIMIT = "20GB"
_PARTIAL = "partial-"


@dataclass(frozen=True)
class Cache:
    root: Path
    limit: int

    @classmethod
    def from_environment(cls) -> "Cache":
        root = os.environ.get("JITLAP_CACHE") or platformdirs.user_cache_dir("jitlap")
        try:
            limit = parse_quota(os.environ.get("JITLAP_CACHE_LIMIT") or DEFAULT_LIMIT)
        except ValueError as error:
            raise InputError(f"JITLAP_CACHE_LIMIT: {error}") from None
        return cls(Path(root).expanduser().absolute(), limit)

    def prepare(self) -> None:
        """Makes the folders, and refuses a cache that cannot be written."""
        try:
            (self.root / "locks").mkdir(parents=True, exist_ok=True)
            self._bundles.mkdir(exist_ok=True)
            with contextlib.ExitStack() as holds:
                self.start_partial(holds)
        except OSError as error:
            raise InputError(
                f"cannot write to the cache in {self.root}: {error.strerror}. Set JITLAP_CACHE to another folder"
            ) from None

    @contextlib.contextmanager
    def building(self, key: str, on_wait: Callable[[], None]) -> Iterator[None]:
        """Keeps other processes from building the same thing at the same time."""
        import filelock  # slow to import, and a run on a warm cache builds nothing

        lock = filelock.FileLock(self.root / "locks" / key)
        try:
            held = lock.acquire(blocking=False)
        except filelock.Timeout:
            on_wait()
            held = lock.acquire()
        with held:
            yield

    def find(self, key: str, holds: contextlib.ExitStack, checkout: Path | None = None) -> Path | None:
        """A whole, current bundle for `key`. It is safe from eviction until `holds` closes."""
        for folder in sorted(self._bundles.glob(f"{key}-*"), key=_last_used, reverse=True):
            with contextlib.ExitStack() as hold:
                if _lock(folder, fcntl.LOCK_SH, hold) and fingerprints.hold(folder, checkout):
                    os.utime(folder)
                    holds.push(hold.pop_all())
                    return folder
        return None

    def made(
        self, key: str, holds: contextlib.ExitStack, make: Callable[[Path], None], on_wait: Callable[[], None]
    ) -> Path:
        """A folder that `make` fills on first need. It is made in place, since what it holds may know its own path."""
        folder = self._bundles / key
        with self.building(key, on_wait), contextlib.ExitStack() as hold:
            if not (_lock(folder, fcntl.LOCK_SH, hold) and (folder / "whole").exists()):
                self._discard(folder)
                folder.mkdir()
                _lock(folder, fcntl.LOCK_SH, hold)
                with contextlib.ExitStack() as undo:
                    undo.callback(self._discard, folder)
                    make(folder / "files")
                    (folder / "whole").touch()
                    undo.pop_all()
            os.utime(folder)
            holds.push(hold.pop_all())
        return folder.resolve() / "files"

    def start_partial(self, holds: contextlib.ExitStack) -> Path:
        """An empty folder to build in. Unless it is published, it is removed when `holds` closes."""
        while True:  # another process may sweep the folder in the instant before it is locked
            folder = self._bundles / f"{_PARTIAL}{uuid.uuid4().hex}"
            folder.mkdir()
            if _lock(folder, fcntl.LOCK_SH, holds) and folder.exists():
                holds.callback(shutil.rmtree, folder, ignore_errors=True)
                return folder

    def hold(self, name: str, holds: contextlib.ExitStack) -> Path | None:
        """The folder of that name, if it is here. It is safe from eviction until `holds` closes."""
        return self.path(name) if _lock(self.path(name), fcntl.LOCK_SH, holds) else None

    def path(self, name: str) -> Path:
        return self._bundles / name

    def bundle_path(self, key: str, digest: str) -> Path:
        return self._bundles / f"{key}-{digest[:16]}"

    def publish(self, partial: Path, target: Path) -> None:
        """Puts a finished folder in place, over a damaged or outdated one."""
        if target.exists():
            self._discard(target)
        partial.rename(target)

    def sizes(self) -> dict[Path, int]:
        """The bytes in each folder, least recently used first."""
        folders = sorted(self._bundles.iterdir(), key=_last_used) if self._bundles.is_dir() else []
        return {folder: _size(folder) for folder in folders}

    def trim(self, limit: int | None = None) -> None:
        """Removes what killed builds left behind, then the least recently used bundles until the rest fit."""
        sizes = self.sizes()
        excess = sum(sizes.values()) - (self.limit if limit is None else limit)
        for folder in sorted(sizes, key=lambda folder: not folder.name.startswith(_PARTIAL)):
            with contextlib.ExitStack() as hold:
                if (excess > 0 or folder.name.startswith(_PARTIAL)) and _lock(folder, fcntl.LOCK_EX, hold):
                    self._discard(folder)
                    excess -= sizes[folder]

    @property
    def _bundles(self) -> Path:
        return self.root / "bundles"

    def _discard(self, folder: Path) -> None:
        doomed = self._bundles / f"{_PARTIAL}{uuid.uuid4().hex}"
        with contextlib.suppress(FileNotFoundError):
            folder.rename(doomed)
        shutil.rmtree(doomed, ignore_errors=True)


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


def _lock(folder: Path, kind: int, holds: contextlib.ExitStack) -> bool:
    """Locks a folder until `holds` closes, if that can be done without waiting."""
    try:
        fcntl.flock(holds.enter_context((folder / "lock").open("a+")), kind | fcntl.LOCK_NB)
    except (BlockingIOError, FileNotFoundError, NotADirectoryError):
        return False
    return True


def _last_used(folder: Path) -> float:
    try:
        return folder.stat().st_mtime
    except FileNotFoundError:
        return 0


def _size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total
