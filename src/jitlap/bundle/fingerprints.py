"""Says whether the files that a bundle holds, or was made from, are still what they were."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

_NAME = "fingerprints.json"
_ABSENT = [-1, 0, 0, 0]


def write(folder: Path, sources: Iterable[str], started_ns: int, pointers: Iterable[str] = ()) -> str:
    """Fingerprints the files in `folder`, and the `sources` read since `started_ns`. Returns a digest of them all.

    A source that is absent must stay so. One of the `pointers` may go, but must not change.
    """
    prints: dict[str, tuple[list[int] | None, str]] = {}
    prints |= {str(path.relative_to(folder)): _take(path) for path in sorted(folder.rglob("*")) if path.is_file()}
    for source in sorted(sources):
        stamp, digest = _take(Path(source))
        # Nobody can tell which version of a file was read if it changed meanwhile, so no version matches.
        prints[source] = (stamp, digest) if stamp[2] < started_ns else ([], "")
    prints |= {pointer: (None, _digest(pointer)) for pointer in sorted(pointers)}
    (folder / _NAME).write_text(json.dumps(prints), "utf-8")
    return hashlib.sha256(json.dumps([(path, digest) for path, (_, digest) in prints.items()]).encode()).hexdigest()


def hold(folder: Path) -> bool:
    """Whether every fingerprinted file is unchanged. As in git, only a file with new timestamps is read."""
    try:
        prints = json.loads((folder / _NAME).read_text("utf-8"))
        for name, (stamp, digest) in prints.items():
            path = os.path.join(folder, name)  # a source's path is absolute, and so stays as it is
            now = _stamp(path)
            if stamp is None:
                if now != _ABSENT and _digest(path) != digest:
                    return False
            elif now != stamp and (now[:1] != stamp[:1] or _digest(path) != digest):
                return False
    except (OSError, ValueError, TypeError, AttributeError):
        return False
    return bool(prints)


def sources(folder: Path) -> list[Path]:
    """The files that a bundle was made from."""
    return list(digests(folder))


def digests(folder: Path) -> dict[Path, str]:
    """Of each of its sources."""
    prints = json.loads((folder / _NAME).read_text("utf-8"))
    return {Path(name): digest for name, (stamp, digest) in prints.items() if os.path.isabs(name) and stamp != _ABSENT}


def _take(path: Path) -> tuple[list[int], str]:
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
