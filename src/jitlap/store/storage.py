"""Puts records into the history, and run folders into the artifact store."""

import contextlib
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from jitlap.errors import ArtifactError, HistoryError, InputError
from jitlap.record.job import JobRecord
from jitlap.record.streamed import StreamedRecord
from jitlap.store.artifacts import location
from jitlap.store.artifacts.location import Location
from jitlap.store.history.address import Address, find
from jitlap.store.run_folder import RunFolder, prepare_project_folder, project_folder

if TYPE_CHECKING:
    from jitlap.store.artifacts.artifact_store import ArtifactStore

Db = str | os.PathLike[str] | None


class Places(NamedTuple):
    history: Address
    artifacts: Location | None


def places(db: Db, artifacts: Db) -> Places:
    return Places(address(db), location.find(artifacts))


def open_artifacts(place: Location | None) -> "ArtifactStore | None":
    if place is None:
        return None
    from jitlap.store.artifacts.artifact_store import ArtifactStore

    return ArtifactStore(place)


def address(db: Db) -> Address:
    """Does not connect, so that a job can refuse a mistyped URL before it starts."""
    return find(db, project_folder() / "history.db")


def store(place: Address, records: Iterable[StreamedRecord]) -> list[bool]:
    """All or none. Returns whether each was new."""
    from jitlap.store.history.database import opened
    from jitlap.store.history.writing import Writer

    if place.dialect == "sqlite" and os.path.dirname(place.database) == str(project_folder()):
        prepare_project_folder()
    with opened(place, writes=True) as connection:
        writer = Writer(connection)
        are_new = [writer.add(streamed) for streamed in records]
        writer.flush()
    return are_new


def keep(where: Places, folder: RunFolder, record: JobRecord) -> None:
    """For a job that has ended. Its folder is whole, so a fault here must not cost its answer."""
    if where.artifacts:  # first, since `gc` may free what the history has
        folder.mark_owed()
    try:
        store(where.history, [StreamedRecord(record.as_delivered())])
    except (HistoryError, InputError) as error:
        record.history_error = f"{error}. The run's folder is whole, and `jitlap sync` stores it later"
    try:
        if artifact_store := open_artifacts(where.artifacts):
            from jitlap.store.artifacts.transfer import push_run

            push_run(artifact_store, folder, record)
    except (ArtifactError, InputError, OSError) as error:
        record.artifacts_error = f"{error}. The run's folder is whole, and `jitlap sync` pushes it later"
    if record.history_error or record.artifacts_error:
        with contextlib.suppress(OSError):
            folder.amend(record)


def stored_record(place: Address, name: str) -> JobRecord | None:
    from jitlap.store.history import reading
    from jitlap.store.history.database import opened

    if place.dialect == "sqlite" and not os.path.exists(place.database):
        return None
    with opened(place, writes=False) as connection:
        return reading.record(connection, name)


def whole_runs(place: Address) -> set[str]:
    """The ids of the finished records that it has, those that were removed included."""
    from jitlap.store.history import reading

    return _names(place, reading.whole_runs)


def removed_runs(place: Address) -> set[str]:
    from jitlap.store.history import reading

    return _names(place, reading.removed_runs)


def _names(place: Address, read: Callable[[Any], set[str]]) -> set[str]:
    from jitlap.store.history.database import opened

    if place.dialect == "sqlite" and not os.path.exists(place.database):
        return set()
    with opened(place, writes=False) as connection:
        return read(connection)
