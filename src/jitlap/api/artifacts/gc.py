"""Frees the space that old run folders and artifacts take. The history keeps every figure and sample."""

import contextlib
import os
import shutil
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from jitlap.errors import InputError, check_positive
from jitlap.pipeline.choice import Names, listed
from jitlap.record.manifest import Collected, Freed
from jitlap.store import storage
from jitlap.store.artifacts import collection, transfer
from jitlap.store.artifacts.artifact_store import files_in
from jitlap.store.history import address
from jitlap.store.run_folder import RunFolder, project_folder, runs_folder, shown
from jitlap.store.storage import Db
from jitlap.worker.errors import suggest

_LONGEST_AGE = 1e10


def gc(
    *,
    older_than: float | None = None,
    max_size: int | None = None,
    keep: Names = (),
    dry_run: bool = False,
    db: Db = None,
    artifacts: Db = None,
) -> Collected:
    """Removes runs that are `older_than` that many seconds, and the oldest until the rest fit in `max_size` bytes.

    It does so in `.jitlap/runs/` and in the artifact store, each by itself. The runs in `keep` stay, and so does
    any whose record is not yet in the history, which must be named if there is a store.
    Raises `ArtifactError` if the store cannot be used.
    """
    check_positive(older_than=older_than, max_size=max_size)
    if older_than is None and max_size is None:
        raise InputError("say what may go. Give --older-than, such as 90d, or --max-size, such as 50GB")
    places = storage.places(db, artifacts)
    cutoff = None if older_than is None else datetime.now(UTC) - timedelta(seconds=min(older_than, _LONGEST_AGE))
    store = storage.open_artifacts(places.artifacts)
    safe, folders = storage.whole_runs(places.history), RunFolder.all()
    if store and store.is_new:
        raise InputError(f"{store.location} holds no artifacts. Check --artifacts, or push some with `jitlap sync`")
    if store and db is None and not os.environ.get(address.VARIABLE):
        raise InputError(
            "a run leaves the artifact store only once the history has it, and a runner's own history does not last. "
            "Name the one that does with --db, even if it is .jitlap/history.db"
        )
    there = store.names("runs") if store else []
    known = [*(folder.path.name for folder in folders), *(name.partition("/")[2] for name in there)]
    if odd := [name for name in listed(keep) if name not in known]:
        raise InputError(f"--keep: there is no run {odd[0]!r}. {suggest(odd[0], known)}")

    unpushed = {
        folder.path.name for folder in folders if folder.is_owed or (store and not folder.was_pushed(store.location))
    }
    free = safe - set(listed(keep))
    # The store goes first, so that nothing at all is removed if it cannot be listed.
    swept = collection.sweep(store, cutoff, max_size, set(map(transfer.run_name, free)), dry_run) if store else None
    freed = _sweep_folders(folders, free - unpushed, cutoff, max_size, dry_run)
    answer = Collected(dry_run=dry_run, folders=freed, artifacts=swept)
    unsafe = {transfer.run_name(name) for name in known} - set(map(transfer.run_name, safe))
    if unsafe:
        answer.notes.append(
            f"runs that stay since {places.history} lacks them: {len(unsafe):,}. `jitlap sync` stores the finished ones"
        )
    if unpushed:
        answer.notes.append(f"folders that stay since they were never pushed: {len(unpushed):,}. Run `jitlap sync`")
    for space in filter(None, (answer.folders, answer.artifacts)):
        if max_size and space.kept_bytes > max_size:
            answer.notes.append(f"{space.place} is still over --max-size, since all that is left must stay")
    return answer


def _sweep_folders(
    folders: list[RunFolder], free: set[str], cutoff: datetime | None, most_bytes: int | None, dry_run: bool
) -> Freed:
    """`folders` are the newest first, and only those in `free` may go."""
    sizes = {run.path.name: sum(path.stat().st_size for path in files_in(run.path).values()) for run in folders}
    answer = Freed(place=shown(runs_folder()), kept=len(folders), kept_bytes=sum(sizes.values()))
    ends = {}
    for folder in folders:
        if folder.path.name in free:
            with contextlib.suppress(InputError):  # what cannot be read stays
                ends[folder] = folder.load().finished
    for finished, _, folder in sorted((end, folder.path, folder) for folder, end in ends.items() if end):
        if not ((cutoff and finished < cutoff) or (most_bytes and answer.kept_bytes > most_bytes)):
            break
        if not dry_run:
            _remove(folder.path)
        answer.removed.append(name := folder.path.name)
        answer.kept, answer.kept_bytes = answer.kept - 1, answer.kept_bytes - sizes[name]
        answer.freed_bytes += sizes[name]
    return answer


def _remove(path: Path) -> None:
    """By way of a rename, so that no half folder is left among the runs."""
    doomed = tempfile.mkdtemp(prefix="partial-", dir=project_folder())
    os.rename(path, Path(doomed, "run"))
    shutil.rmtree(doomed)
