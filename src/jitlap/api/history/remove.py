"""Takes bad runs out of the history's series."""

import os
from pathlib import Path

from jitlap.errors import InputError
from jitlap.pipeline.choice import Names, listed
from jitlap.record.base import Record
from jitlap.store import storage
from jitlap.store.history import reading
from jitlap.store.history.database import opened
from jitlap.store.history.writing import Writer
from jitlap.store.storage import Db


class Removed(Record):
    history: str
    dry_run: bool
    undo: bool
    runs: list[str]


def remove(runs: Names = (), *, files: Names = (), undo: bool = False, dry_run: bool = False, db: Db = None) -> Removed:
    """Takes the `runs` with these ids, and those imported from these `files` or folders, out of every series.

    Their records are kept, so that no later `sync` or import brings them back, and so that `undo` can.
    """
    if not (listed(runs) or listed(files)):
        raise InputError("say which runs. Give their ids, which `jitlap history` lists, or --file for an import")
    place = storage.address(db)
    with opened(place, writes=False) as connection:
        for name in listed(runs):
            if reading.record(connection, name) is None:
                raise InputError(f"{place} has no run {name!r}. `jitlap history` lists their ids")
        chosen, imports = listed(runs), list(reading.imports(connection)) if files else []
        for file in listed(files):
            inside = os.path.abspath(file)
            if not (imported := [name for name, own in imports if Path(os.path.abspath(own)).is_relative_to(inside)]):
                known = ", ".join(list(dict.fromkeys(own for _, own in reversed(imports)))[:5]) or "none"
                raise InputError(f"--file: nothing was imported as {file!r}. The newest imports are: {known}")
            chosen += imported
        removed = reading.removed_runs(connection)
    chosen = [name for name in dict.fromkeys(chosen) if (name in removed) == undo]
    if not dry_run:
        with opened(place, writes=True) as connection:
            writer = Writer(connection)
            for name in chosen:
                (writer.put_back if undo else writer.take_out)(name)
    return Removed(history=str(place), dry_run=dry_run, undo=undo, runs=chosen)
