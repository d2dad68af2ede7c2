"""Puts records into the history, and run folders into the artifact store."""

import contextlib
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from jitlap.record.kinds import Stored
from jitlap.record.parcel import Parcel
from jitlap.runner.folder import RunFolder, prepare_project_folder, project_folder
from jitlap.store.address import Address, find
from jitlap.store.artifacts import location
from jitlap.store.artifacts.location import Location
from jitlap.text.errors import ArtifactError, HistoryError, InputError

if TYPE_CHECKING:
    from jitlap.store.artifacts.shelf import Shelf

Db = str | os.PathLike[str] | None


class Places(NamedTuple):
    history: Address
    artifacts: Location | None


def places(db: Db, artifacts: Db) -> Places:
    return Places(address(db), location.find(artifacts))


def shelf(place: Location | None) -> "Shelf | None":
    if place is None:
        return None
    from jitlap.store.artifacts.shelf import Shelf

    return Shelf(place)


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


def keep(where: Places, folder: RunFolder, record: Stored) -> None:
    """For a job that has ended. Its folder is whole, so a fault here must not cost its answer."""
    if where.artifacts:  # first, since `gc` may free what the history has
        folder.mark_owed()
    try:
        store(where.history, [Parcel(record)])
    except (HistoryError, InputError) as error:
        record.history_error = f"{error}. The run's folder is whole, and `jitlap sync` stores it later"
    try:
        if found := shelf(where.artifacts):
            from jitlap.api.carrying import push_run

            push_run(found, folder, record)
    except (ArtifactError, InputError, OSError) as error:
        record.artifacts_error = f"{error}. The run's folder is whole, and `jitlap sync` pushes it later"
    if record.history_error or record.artifacts_error:
        with contextlib.suppress(OSError):
            folder.amend(record)


def stored_record(place: Address, name: str) -> Stored | None:
    from jitlap.store import reading
    from jitlap.store.database import opened

    if place.dialect == "sqlite" and not os.path.exists(place.database):
        return None
    with opened(place, writes=False) as connection:
        return reading.record(connection, name)


def whole_runs(place: Address) -> set[str]:
    """The ids of the finished records that it has, those that were removed included."""
    from jitlap.store import reading

    return _names(place, reading.whole_runs)


def removed_runs(place: Address) -> set[str]:
    from jitlap.store import reading

    return _names(place, reading.removed_runs)


def _names(place: Address, read: Callable[[Any], set[str]]) -> set[str]:
    from jitlap.store.database import opened

    if place.dialect == "sqlite" and not os.path.exists(place.database):
        return set()
    with opened(place, writes=False) as connection:
        return read(connection)
