"""Finds stored records by their ids, their files or their folders."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jitlap.errors import InputError
from jitlap.record.job import JobRecord
from jitlap.store import storage
from jitlap.store.run_folder import RECORD, RunFolder, read_run, runs_folder, using_project_folder
from jitlap.store.storage import Db

RunName = str | os.PathLike[str] | JobRecord


class LocatedRun(NamedTuple):
    record: JobRecord
    folder: Path | None  # with its logs


def load_run(
    run: str | os.PathLike[str] | None = None, *, db: Db = None, artifacts: Db = None, folder: Db = None
) -> JobRecord:
    """Reads any job's record by its id, its folder or its file. The default is the latest in `folder`, or `.jitlap`.

    An id that has no folder here gets it from the artifact store, or else is looked for in the history.
    """
    with using_project_folder(folder):
        return find(run, db, artifacts).record


def find(run: RunName | None, db: Db = None, artifacts: Db = None) -> LocatedRun:
    if isinstance(run, JobRecord):
        own = runs_folder() / Path(run.id).name
        return LocatedRun(run, own if (own / RECORD).exists() else None)
    if run is not None and os.path.isfile(run) and Path(run).name != RECORD:
        return find(read_run(Path(run)))
    try:
        folder = (
            RunFolder(Path(run).parent)
            if run and os.path.isfile(run)
            else RunFolder.find(os.fspath(run) if run else None)
        )
    except InputError:
        places = storage.places(db, artifacts)
        if run is not None and (artifact_store := storage.open_artifacts(places.artifacts)):
            from jitlap.store.artifacts.transfer import fetch_run

            if fetched := fetch_run(artifact_store, os.fspath(run)):
                return LocatedRun(fetched.load(), fetched.path)
        if run is None or (record := storage.stored_record(places.history, os.fspath(run))) is None:
            raise
        return LocatedRun(record, None)
    return LocatedRun(folder.load(), folder.path)


def gather(runs: RunName | Sequence[RunName], db: Db = None, artifacts: Db = None) -> list[LocatedRun]:
    """A folder that is no run's is searched, and gives its runs the oldest first. With none given, it is the latest."""
    given: list[RunName | None] = list(runs) if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs]
    located = []
    for run in given or [None]:
        if isinstance(run, str | os.PathLike) and os.path.isdir(run) and not Path(run, RECORD).exists():
            homes = {path.parent for path in Path(run).rglob(RECORD)}
            inside = [find(home / RECORD) for home in sorted(homes) if not homes.intersection(home.parents)]
            if not inside:
                raise InputError(f"{run}: holds no run. Check that the job wrote one")
            located += sorted(inside, key=_age)
        else:
            located.append(find(run, db, artifacts))
    return located


def _age(run: LocatedRun) -> float:
    """By its end, since two merges of one job start together."""
    time = run.record.finished or run.record.started
    return time.timestamp() if time else 0
