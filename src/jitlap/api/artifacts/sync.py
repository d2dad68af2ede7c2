"""Brings this folder's runs, the artifact store and the history up to date with each other."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import unquote

from jitlap.errors import ArtifactError, HistoryError, InputError
from jitlap.measure.context import prepared_cache
from jitlap.record.base import Record
from jitlap.record.job import JobRecord
from jitlap.record.streamed import StreamedRecord
from jitlap.store import storage
from jitlap.store.history.address import Address
from jitlap.store.run_folder import RunFolder, project_folder
from jitlap.store.storage import Db

if TYPE_CHECKING:
    from jitlap.store.artifacts.artifact_store import ArtifactStore

_AT_ONCE = 32  # records from the store in one transaction


class Synced(Record):
    history: str
    artifacts: str | None = None
    stored: list[str] = []
    present: list[str] = []
    unfinished: list[str] = []
    pushed: list[str] = []
    pushed_bundles: list[str] = []
    fetched_bundles: list[str] = []
    problems: list[str] = []


def sync(*, db: Db = None, artifacts: Db = None, bundles: bool = False) -> Synced:
    """Stores each finished run that the history lacks, from `.jitlap/` and from the artifact store.

    `db` is a URL or a SQLite file. The default is `JITLAP_DB`, or else `.jitlap/history.db`.
    `artifacts` is a folder or a bucket's URL, by default `JITLAP_ARTIFACTS`. It gets the run folders that it lacks.
    `bundles` also carries the bundles of its runs between it and the cache.
    What cannot be read or pushed is among the answer's `problems`. Raises `HistoryError` if the database is down.
    """
    places, artifact_store = storage.places(db, artifacts), None
    if bundles and not places.artifacts:
        raise InputError("--bundles needs an artifact store. Give --artifacts, or set JITLAP_ARTIFACTS")
    answer = Synced(history=str(places.history), artifacts=str(places.artifacts) if places.artifacts else None)
    try:  # first, since a runner may reach nothing but the bucket
        if artifact_store := storage.open_artifacts(places.artifacts):
            _push(artifact_store, answer, bundles)
    except ArtifactError as error:
        answer.problems.append(str(error))
        artifact_store = None
    removed = storage.removed_runs(_local())
    _store(places.history, (record for _, record in _finished(answer) if record.id not in removed), answer)
    for folder, record in _finished(answer):
        unpushed = record.artifacts_error if folder.is_owed else None
        if record.history_error or record.artifacts_error != unpushed:
            folder.amend(record.as_delivered().model_copy(update={"artifacts_error": unpushed}))
    try:
        _move_local(places.history, answer)
    except (HistoryError, InputError) as error:
        answer.problems.append(str(error))
    if artifact_store:
        _pull(artifact_store, places.history, removed, answer)
    answer.problems, answer.unfinished = list(dict.fromkeys(answer.problems)), list(dict.fromkeys(answer.unfinished))
    return answer


def _finished(answer: Synced) -> Iterator[tuple[RunFolder, JobRecord]]:
    for folder in reversed(RunFolder.all()):
        try:
            record = folder.load()
        except InputError as error:
            answer.problems += error.problems
            continue
        if record.finished:
            yield folder, record
        else:
            answer.unfinished.append(record.id)


def _store(place: Address, records: Iterator[JobRecord], answer: Synced) -> None:
    names: list[str] = []

    def streamed() -> Iterator[StreamedRecord]:
        for record in records:
            names.append(record.id)
            yield StreamedRecord(record.as_delivered())

    for is_new, name in zip(storage.store(place, streamed()), names, strict=True):
        (answer.stored if is_new else answer.present).append(name)


def _local() -> Address:
    return storage.address(project_folder() / "history.db")


def _move_local(place: Address, answer: Synced) -> None:
    """Imports, runs whose folders have been freed, and accepted changes are only in this folder's own history."""
    from jitlap.store.history import acceptances, reading
    from jitlap.store.history.database import opened

    local = _local()
    if not os.path.exists(local.database) or (place.dialect, place.database) == (local.dialect, local.database):
        return
    known = storage.whole_runs(place)
    with opened(local, writes=False) as connection:
        own, accepted = reading.whole_runs(connection) - reading.removed_runs(connection), acceptances.read(connection)
        _store(place, filter(None, (reading.record(connection, name) for name in sorted(own - known))), answer)
    # Each acceptance goes to a history once, since the team may reopen it there.
    ledger = project_folder() / "synced"
    carried = ledger.read_text("utf-8").splitlines() if ledger.exists() and known - set(answer.stored) else []
    marks = {f"{place} {acceptance.id} {acceptance.time.isoformat()}": acceptance for acceptance in accepted}
    if new := {mark: acceptance for mark, acceptance in marks.items() if mark not in carried}:
        with opened(place, writes=True) as connection:
            times = {acceptance.id: acceptance.time for acceptance in acceptances.read(connection)}
            newer = [ours for ours in new.values() if ours.time >= times.get(ours.id, ours.time)]
            acceptances.write(connection, newer, [])
        with ledger.open("a", encoding="utf-8") as file:
            file.writelines(f"{mark}\n" for mark in new)


def _push(artifact_store: "ArtifactStore", answer: Synced, bundles: bool) -> None:
    from jitlap.store.artifacts import transfer

    there, is_new = set(artifact_store.names("runs")), artifact_store.is_new
    for folder, record in _finished(answer):
        if transfer.run_name(record.id) in there:
            if folder.is_owed:  # it was stopped just after its push
                folder.mark_pushed(artifact_store.location)
        elif is_new or not folder.was_pushed(artifact_store.location):
            transfer.push_run(artifact_store, folder, record)
            answer.pushed.append(record.id)
    if bundles:
        answer.pushed_bundles, answer.fetched_bundles = transfer.carry_bundles(artifact_store, prepared_cache())


def _pull(artifact_store: "ArtifactStore", place: Address, removed: set[str], answer: Synced) -> None:
    """Records are fetched outside the transaction, so that other writers do not wait for the bucket."""
    from jitlap.store.artifacts import transfer
    from jitlap.store.artifacts.artifact_store import Damaged
    from jitlap.store.artifacts.objects import each

    def fetched(name: str) -> JobRecord | None:
        try:
            return transfer.record(artifact_store, name)
        except (Damaged, InputError) as error:
            answer.problems.append(f"run {unquote(name.partition('/')[2])}: {error}")
            return None

    known = set(map(transfer.run_name, storage.whole_runs(place) | removed))
    names = [name for name in artifact_store.names("runs") if name not in known]
    for start in range(0, len(names), _AT_ONCE):
        _store(place, filter(None, each(fetched, names[start : start + _AT_ONCE])), answer)
