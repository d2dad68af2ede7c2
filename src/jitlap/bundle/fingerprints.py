"""Says whether the files that a bundle holds, or was made from, are still what they were."""

import hashlib
import json
import os
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

from jitlap.worker.sources import moved

_NAME = "fingerprints.json"
_ABSENT = [-1, 0, 0, 0]
_CHECKOUT = "{checkout}"

Print = tuple[list[int] | None, str]
"""A file's stamp and its digest."""


def take(sources: Iterable[str], started_ns: int) -> dict[str, Print]:
    """Of files that were read since `started_ns`."""
    prints: dict[str, Print] = {}
    for source in sources:
        stamp, digest = _take(source)
        # Nobody can tell which version of a file was read if it changed meanwhile, so no version matches.
        prints[source] = (stamp, digest) if stamp[2] < started_ns or _was_only_linked(source, started_ns) else ([], "")
    return prints


def _was_only_linked(path: str, since_ns: int) -> bool:
    """uv installs by hard links, which gives the same file in every other environment a new change time."""
    try:
        own, folder = os.lstat(path), os.stat(os.path.dirname(path))
    except OSError:
        return False
    return stat.S_ISREG(own.st_mode) and own.st_nlink > 1 and max(own.st_mtime_ns, folder.st_mtime_ns) < since_ns


def write(folder: Path, sources: Mapping[str, Print], pointers: Iterable[str] = (), checkout: str | None = None) -> str:
    """Fingerprints the files in `folder`, beside their `sources`. Returns a digest of them all.

    A source that is absent must stay so. One of the `pointers` may go, but must not change. Sources in the `checkout`
    stand for their namesakes in any other.
    """
    own = (path for path in sorted(folder.rglob("*")) if path.is_file())
    prints: dict[str, Print] = {str(path.relative_to(folder)): _take(path) for path in own}
    prints |= {moved(source, checkout, _CHECKOUT): sources[source] for source in sorted(sources)}
    prints |= {pointer: (None, _digest(pointer)) for pointer in sorted(pointers)}
    (folder / _NAME).write_text(json.dumps(prints), "utf-8")
    return hashlib.sha256(json.dumps([(path, digest) for path, (_, digest) in prints.items()]).encode()).hexdigest()


def hold(folder: Path, checkout: Path | None = None) -> bool:
    """Whether every fingerprinted file is unchanged. As in git, only a file with new timestamps is read."""
    try:
        prints = _read(folder, checkout)
        for name, (stamp, digest) in prints.items():
            now = _stamp(path := name if name.startswith("/") else f"{folder}/{name}")
            if stamp is None:
                if now != _ABSENT and _digest(path) != digest:
                    return False
            elif now != stamp and (now[:1] != stamp[:1] or _digest(path) != digest):
                return False
    except (OSError, ValueError, TypeError, AttributeError):
        return False
    return bool(prints)


def digests(folder: Path, checkout: Path | None) -> dict[str, str]:
    """Of each of the files that a bundle was made from."""
    prints = _read(folder, checkout).items()
    return {name: digest for name, (stamp, digest) in prints if name.startswith("/") and stamp != _ABSENT}


def _read(folder: Path, checkout: Path | None) -> dict[str, Print]:
    """With no checkout, the sources that were in one are left out."""
    prints: dict[str, Print] = json.loads((folder / _NAME).read_text("utf-8"))
    if checkout is None:
        return {name: own for name, own in prints.items() if not name.startswith(_CHECKOUT)}
    return {moved(name, _CHECKOUT, str(checkout)): own for name, own in prints.items()}


def _take(path: str | Path) -> tuple[list[int], str]:
    digest = _digest(path) if os.path.exists(path) else ""
    return _stamp(path), digest


def _stamp(path: str | Path) -> list[int]:
    """The inode shows a link that now leads to a file of the same size and age."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return _ABSENT
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def _digest(path: str | Path) -> str:
    if os.path.isdir(path):
        names = sorted(set(os.listdir(path)) - {"__pycache__", ".jitlap"})
        return hashlib.sha256(repr((names, os.path.islink(path) and os.path.realpath(path))).encode()).hexdigest()
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
