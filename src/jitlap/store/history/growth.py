"""Recognises an imported run that the history already has part of, because its file has grown since."""

import json
from collections import defaultdict
from datetime import UTC
from functools import cached_property

import sqlalchemy as sa

from jitlap.record.job import JobRecord
from jitlap.record.result import Metric
from jitlap.record.streamed import StreamedRecord
from jitlap.store.history import reading, schema

_runs = schema.runs.c


class Imports:
    """Those that were there when the transaction began."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._records: dict[str, JobRecord] = {}

    def outgrown_by(self, streamed: StreamedRecord) -> list[int] | None:
        """The rows of the runs that it replaces. None if it is itself the shorter copy of one."""
        record, imported = streamed.record, streamed.record.origin()
        assert imported
        started = record.started and record.started.astimezone(UTC).replace(tzinfo=None)
        origin = record.source.commit, started, record.source.branch, record.suite, record.machine.host
        # With no time, only its file's name tells one run from another.
        file = None if started else imported.file
        alike = self._by_origin.get((*origin, file), {})
        whole, outgrown = streamed.whole() if alike else record, []
        for run_id, name in list(alike.items()):
            if _holds(whole, stored := self._record(name)):
                outgrown.append(run_id)
                del alike[run_id]
            elif _holds(stored, whole):
                return None
        return outgrown

    @cached_property
    def _by_origin(self) -> dict[tuple[object, ...], dict[int, str]]:
        imports: dict[tuple[object, ...], dict[int, str]] = defaultdict(dict)
        query = sa.select(schema.runs).where(_runs.kind == "run", _runs.name.startswith(schema.IMPORT))
        for row in self._connection.execute(query).all():
            file = None if row.started else json.loads(row.details).get("file") or self._file(row.name)
            imports[row.commit_id, row.started, row.branch, row.suite, row.host, file][row.id] = row.name
        return imports

    def _file(self, name: str) -> str | None:
        origin = self._record(name).origin()
        return origin.file if origin else None

    def _record(self, name: str) -> JobRecord:
        if name not in self._records:
            record = reading.record(self._connection, name)
            assert record
            self._records[name] = record
        return self._records[name]


def _holds(longer: JobRecord, shorter: JobRecord) -> bool:
    results = {result.case: result for result in longer.all_results()}
    return (longer.machine.cpu, longer.machine.gpus) == (shorter.machine.cpu, shorter.machine.gpus) and all(
        (other := results.get(result.case))
        and other.status == result.status
        and all(name in other.metrics and _extends(other.metrics[name], own) for name, own in result.metrics.items())
        for result in shorter.all_results()
    )


def _extends(longer: Metric, shorter: Metric) -> bool:
    more, fewer = (
        [value for part in metric.samples for value in part] or [metric.value] for metric in (longer, shorter)
    )
    return longer.unit == shorter.unit and more[: len(fewer)] == fewer
