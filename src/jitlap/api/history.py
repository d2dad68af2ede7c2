"""Puts run folders into the history."""

import os
from collections.abc import Iterable

from jitlap.record.kinds import Stored
from jitlap.record.parcel import Parcel
from jitlap.record.result import Record
from jitlap.runner.folder import RunFolder, prepare_project_folder, project_folder
from jitlap.store.address import Address, find
from jitlap.text.errors import HistoryError, InputError

Db = str | os.PathLike[str] | None


class Synced(Record):
    history: str
    stored: list[str] = []
    present: list[str] = []
    unfinished: list[str] = []
    problems: list[str] = []


def address(db: Db) -> Address:
    """Does not connect, so that a job can refuse a mistyped URL before it starts."""
    return find(db, project_folder() / "history.db")


def store(place: Address, parcels: Iterable[Parcel]) -> list[bool]:
    """All or none. Returns whether each was new."""
    from jitlap.store.database import opened
    from jitlap.store.writing import Writer

    if place.dialect == "sqlite" and os.path.dirname(place.database) == str(project_folder()):
        prepare_project_folder()
    with opened(place, writes=True) as connection:
        writer = Writer(connection)
        are_new = [writer.add(parcel) for parcel in parcels]
        writer.flush()
    return are_new


def keep(place: Address, record: Stored) -> None:
    """For a job that has ended. Its folder is whole, so a fault here must not cost its answer."""
    try:
        store(place, [Parcel(record)])
    except (HistoryError, InputError) as error:
        record.history_error = f"{error}. The run's folder is whole, and `jitlap sync` stores it later"


def stored_record(place: Address, name: str) -> Stored | None:
    from jitlap.store import reading
    from jitlap.store.database import opened

    if place.dialect == "sqlite" and not os.path.exists(place.database):
        return None
    with opened(place, writes=False) as connection:
        return reading.record(connection, name)


def sync(*, db: Db = None) -> Synced:
    """Stores each finished run in `.jitlap/runs/` that the history lacks.

    `db` is a URL or a SQLite file. The default is `JITLAP_DB`, or else `.jitlap/history.db`.
    A folder that cannot be read is among the answer's `problems`. Raises `HistoryError` if the database is down.
    """
    place, names = address(db), list[str]()
    answer = Synced(history=str(place))

    def finished() -> Iterable[Parcel]:
        for folder in reversed(RunFolder.all()):
            try:
                record = folder.load()
            except InputError as error:
                answer.problems += error.problems
                continue
            (names if record.finished else answer.unfinished).append(record.id)
            yield from [Parcel(record)] * bool(record.finished)

    for is_new, name in zip(store(place, finished()), names, strict=True):
        (answer.stored if is_new else answer.present).append(name)
    return answer
