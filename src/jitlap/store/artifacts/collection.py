"""Frees space in the store. The oldest go first, and nothing goes that a kept run needs."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta

from jitlap.errors import ArtifactError
from jitlap.record.manifest import Freed, Manifest
from jitlap.store.artifacts.artifact_store import SWEEP_LASTS, ArtifactStore
from jitlap.store.artifacts.objects import each

_PUSH_LASTS = timedelta(days=1)
_BLOB = re.compile(r"[0-9a-f]{2}/[0-9a-f]{64}\.zst|partial-[0-9a-f]{16}")
_AT_ONCE = 200


def sweep(
    store: ArtifactStore, cutoff: datetime | None, most_bytes: int | None, free: set[str], dry_run: bool
) -> Freed:
    """Of the runs, only those in `free` may go. The newest reference of each name stays too."""
    started = datetime.now(UTC)
    with contextlib.nullcontext("") if dry_run else store.announced("sweeps", Manifest(time=started)) as notice:
        # In this order, since a push writes its manifest before it withdraws its announcement.
        pushes, notices = _read(store, "pushes"), _read(store, "sweeps")
        sizes = {f"blobs/{name}": size for name, size in store.objects.sizes("blobs").items() if _BLOB.fullmatch(name)}
        stored = _read(store, "runs") | _read(store, "references") | _read(store, "bundles") | _read(store, "packs")
        keep = [name for name in stored if name.startswith("runs/") and name not in free]
        live = {name: manifest for name, manifest in pushes.items() if started - manifest.time < _PUSH_LASTS}
        staying = _KeptSet(stored | live, sizes)
        for name in (*live, *keep, *_newest_references(stored)):
            staying.add(name)
        for name in sorted(stored, key=lambda name: stored[name].time, reverse=True):
            if name.startswith("bundles/"):  # it stays with the runs that used it
                continue
            if (cutoff and stored[name].time < cutoff) or not staying.add(name, most_bytes):
                break
        removed = [name for name in stored if name not in staying.names]
        stale = [name for name, manifest in (pushes | notices).items() if started - manifest.time >= _PUSH_LASTS]
        # What is being written to a folder has a partial name, which no announcement lists.
        is_busy = live or notices.keys() - {notice}
        blobs = [name for name in sizes if name not in staying.blobs and not (is_busy and "partial-" in name)]
        if not dry_run:
            _remove(store, notice, started, [f"{name}.json" for name in (*removed, *stale)], blobs)
    freed = sum(sizes[name] for name in blobs)
    kept = len(stored) - len(removed)
    return Freed(place=str(store.location), removed=removed, kept=kept, freed_bytes=freed, kept_bytes=staying.size)


class _KeptSet:
    """The manifests that stay, and the blobs that they need."""

    def __init__(self, manifests: Mapping[str, Manifest], sizes: Mapping[str, int]) -> None:
        self._manifests, self._sizes = manifests, sizes
        self._under: dict[str, list[str]] = {}
        for name in manifests:
            self._under.setdefault(name.rpartition("/")[0], []).append(name)
        self.names: set[str] = set()
        self.blobs: set[str] = set()
        self.size = 0

    def add(self, name: str, most_bytes: int | None = None) -> bool:
        if name not in self._manifests:
            return True
        names = {name, *(other for folder in self._manifests[name].needs for other in self._under.get(folder, []))}
        blobs = {blob.name for new in names - self.names for blob in self._manifests[new].files.values()} - self.blobs
        size = self.size + sum(self._sizes.get(blob, 0) for blob in blobs)
        if blobs and most_bytes is not None and size > most_bytes:
            return False
        self.names |= names
        self.blobs |= blobs
        self.size = size
        return True


def _read(store: ArtifactStore, folder: str) -> dict[str, Manifest]:
    """A damaged one stops the sweep, since what it needs is not known."""
    names = store.names(folder)
    return {name: manifest for name, manifest in zip(names, each(store.manifest, names), strict=True) if manifest}


def _newest_references(stored: Mapping[str, Manifest]) -> Iterator[str]:
    """With the parts that other jobs saved at the same commit."""
    references = sorted((name for name in stored if name.startswith("references/")), key=lambda name: stored[name].time)
    newest = {name.split("/")[1]: name.rpartition("/")[0] for name in references}
    return (name for name in references if name.rpartition("/")[0] in newest.values())


def _remove(store: ArtifactStore, notice: str, renewed: datetime, manifests: list[str], blobs: list[str]) -> None:
    """Manifests go first, so a sweep that is killed leaves only garbage."""
    for names in (manifests, blobs):
        for start in range(0, len(names), _AT_ONCE):
            if (now := datetime.now(UTC)) - renewed > SWEEP_LASTS / 2:
                raise ArtifactError(f"{store.location} was so slow that a push may have begun meanwhile. Run gc again")
            store.write(notice, Manifest(time=(renewed := now)))
            store.objects.remove(names[start : start + _AT_ONCE])
