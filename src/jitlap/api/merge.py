"""Joins the parts of a suite into one record."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from jitlap.api import stored
from jitlap.api.stored import LocatedRun, RunName
from jitlap.bundle.cache import key_of
from jitlap.errors import InputError
from jitlap.record.job import JobRecord, Part
from jitlap.store import storage
from jitlap.store.artifacts.artifact_store import files_in
from jitlap.store.run_folder import RunFolder, prepare_project_folder, runs_folder, shown
from jitlap.store.storage import Db


def merge(runs: RunName | Sequence[RunName], *, db: Db = None, artifacts: Db = None) -> JobRecord:
    """Joins the records that `--part` wrote into one, in `.jitlap/runs/` and in the history, where it replaces them.

    `runs` are their ids, their files, or folders to search. The cases of a part that is missing are `pending`.
    Raises `InputError` if they are not parts of one job at one commit.
    """
    places = storage.places(db, artifacts)
    parts = _parts(stored.gather(runs, db, artifacts))
    first = next(iter(parts.values())).record
    assert first.part
    shares, ids = first.part.shares, [run.record.id for run in parts.values()]
    started = min(run.record.started or datetime.now(UTC) for run in parts.values())
    folder = RunFolder(runs_folder() / f"{started:%Y%m%d-%H%M%S}-{key_of(ids)[:6]}")
    if not folder.path.exists():
        prepare_project_folder(folder.path)
    record, *others = (_moved(part, number, folder.path) for number, part in parts.items())
    notes = [note for part in (record, *others) for note in part.notes if part.part and note != part.part.note]
    for other in others:
        record.join(other)
        record.pending += other.pending
    for number, names in enumerate(shares, 1):
        if number not in parts:
            notes.append(f"part {number}/{len(shares)} is missing, with {len(names):,} of the cases")
            record.pending += names
    if (command := shlex.split(record.reproduce or ""))[-2:-1] == ["--part"]:
        record.reproduce = shlex.join(command[:-2])
    record = record.as_delivered()
    record.id, record.started, record.finished = folder.path.name, started, datetime.now(UTC)
    record.part, record.parts, record.notes = None, ids, list(dict.fromkeys(notes))
    folder.save(record)
    storage.keep(places, folder, record)
    return record


def _parts(runs: list[LocatedRun]) -> dict[int, LocatedRun]:
    """By number. Of a part that was run twice, the later counts."""
    numbered = [(run.record.part, run) for run in runs if run.record.part]
    if not numbered:
        raise InputError(
            "none of these runs is a part. Make parts with --part, as in: jitlap run suite.yaml --part 1/2"
        )
    first = _job(*numbered[0])
    for part, run in numbered:
        if differing := [name for name, value in _job(part, run).items() if first[name] != value]:
            ours = f"{numbered[0][1].record.id} and {run.record.id}"
            raise InputError(f"{ours} differ in their {differing[0]}, so they are not parts of one job. Name its own")
    return dict(sorted({part.number: run for part, run in numbered}.items()))


def _job(part: Part, run: LocatedRun) -> dict[str, object]:
    record = run.record
    shared = {"kind": record.kind, "commit": record.source.commit, "number of parts": len(part.shares)}
    return shared | {"cases": part.shares, "sides": record.sides()}


def _moved(run: LocatedRun, number: int, home: Path) -> JobRecord:
    """With its files in the merged run's folder, and its machine on each result."""
    for name, path in files_in(run.folder).items() if run.folder else ():
        if (kind := name.partition("/")[0]) in ("logs", "artifacts"):
            (target := home / kind / f"part{number}-{name.partition('/')[2]}").parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
    text = run.record.model_dump_json()
    if run.folder:
        old = re.escape(f"{os.path.join('.jitlap', 'runs', run.record.id)}/")
        text = re.sub(rf"{old}(logs|artifacts)/", lambda match: f"{shown(home)}/{match[1]}/part{number}-", text)
    record = type(run.record).model_validate_json(text)
    for result in record.all_results():
        result.machine = result.machine or record.machine
    return record
