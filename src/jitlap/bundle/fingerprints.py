"""Says whether the files that a bundle holds, or was made from, are still what they were."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

_NAME = "fingerprints.json"


def write(folder: Path, sources: Iterable[str], started_ns: int) -> str:
    """Fingerprints the files in `folder`, and the `sources` read since `started_ns`. Returns a digest of them all."""
    prints = {str(path.relative_to(folder)): _take(path) for path in sorted(folder.rglob("*")) if path.is_file()}
    for source in sorted(sources):
        stamp, digest = _take(Path(source))
        # Nobody can tell which version of a file was read if it changed meanwhile, so no version matches.
        prints[source] = (stamp, digest) if stamp[2] < started_ns else ([], "")
    (folder / _NAME).write_text(json.dumps(prints), "utf-8")
    return hashlib.sha256(json.dumps([(path, digest) for path, (_, digest) in prints.items()]).encode()).hexdigest()


def hold(folder: Path) -> bool:
    """Whether every fingerprinted file is unchanged. As in git, only a file with new timestamps is read."""
    try:
        prints = json.loads((folder / _NAME).read_text("utf-8"))
        for name, (stamp, digest) in prints.items():
            path = os.path.join(folder, name)  # a source's path is absolute, and so stays as it is
            now = _stamp(path)
            if now != stamp and (now[:1] != stamp[:1] or _digest(path) != digest):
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
    return {Path(name): digest for name, (_, digest) in prints.items() if os.path.isabs(name)}


def _take(path: Path) -> tuple[list[int], str]:
    digest = _digest(path)
    return _stamp(path), digest


def _stamp(path: str | Path) -> list[int]:
    status = os.stat(path)
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _digest(path: str | Path) -> str:
    if os.path.isdir(path):
        return hashlib.sha256(repr(sorted(set(os.listdir(path)) - {"__pycache__", ".jitlap"})).encode()).hexdigest()
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
