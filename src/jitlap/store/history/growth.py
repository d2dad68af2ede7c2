"""Recognises an imported run that the history already has part of, because its file has grown since."""

import json
from collections import defaultdict
from datetime import UTC
from functools import cached_property

import numpy as np
import sqlalchemy as sa

from jitlap.record.streamed import StreamedRecord
from jitlap.store.history import reading, schema

_runs = schema.runs.c


class Imports:
    """Those that were there when the transaction began."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def outgrown_by(self, streamed: StreamedRecord) -> list[int] | None:
        """The rows of the runs that it replaces. None if it is itself the shorter copy of one."""
        record, imported = streamed.record, streamed.record.origin()
        assert imported
        started = record.started and record.started.astimezone(UTC).replace(tzinfo=None)
        origin = record.source.commit, started, record.source.branch, record.suite, record.machine.host
        # With no time, only its file's name tells one run from another.
        file = None if started else imported.file
        alike = self._by_origin.get((*origin, file), {})
        outgrown = []
        for run_id, name in list(alike.items()):
            if _holds(streamed, stored := reading.streamed(self._connection, run_id, name)):
                outgrown.append(run_id)
                del alike[run_id]
            elif _holds(stored, streamed):
                return None
        return outgrown

    @cached_property
    def _by_origin(self) -> dict[tuple[object, ...], dict[int, str]]:
        imports: dict[tuple[object, ...], dict[int, str]] = defaultdict(dict)
        query = sa.select(schema.runs).where(_runs.kind == "run", _runs.name.startswith(schema.IMPORT))
        for row in self._connection.execute(query).all():
            file = None if row.started else json.loads(row.details).get("file") or self._file(row.id, row.name)
            imports[row.commit_id, row.started, row.branch, row.suite, row.host, file][row.id] = row.name
        return imports

    def _file(self, run_id: int, name: str) -> str | None:
        origin = reading.streamed(self._connection, run_id, name).record.origin()
        return origin.file if origin else None


def _holds(longer: StreamedRecord, shorter: StreamedRecord) -> bool:
    results = {result.case: (position, result) for position, result in enumerate(longer.record.all_results())}
    machines = longer.record.machine, shorter.record.machine
    if (machines[0].cpu, machines[0].gpus) != (machines[1].cpu, machines[1].gpus):
        return False
    for position, result in enumerate(shorter.record.all_results()):
        at, other = results.get(result.case, (0, None))
        if other is None or other.status != result.status:
            return False
        for name, metric in result.metrics.items():
            if name not in other.metrics or other.metrics[name].unit != metric.unit:
                return False
            fewer = shorter.samples(position, name)
            if not np.array_equal(longer.samples(at, name)[: len(fewer)], fewer):
                return False
    return True
