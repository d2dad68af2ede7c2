"""Adds records to the history. Each is kept whole, and a run's figures also go into tables that can be searched."""

import json
import math
from collections.abc import Iterable, Iterator
from datetime import UTC
from typing import Any

import sqlalchemy as sa
import zstandard

from jitlap.record.case import Settings
from jitlap.record.job import JobRecord
from jitlap.record.measurements import context_of, environment_of, hardware_of
from jitlap.record.result import RAN, Result
from jitlap.record.streamed import StreamedRecord
from jitlap.store.history import reading, schema
from jitlap.store.history.growth import Imports
from jitlap.store.history.schema import digest

_PART = 1 << 20  # well under any server's limit on a packet
_ROWS_AT_ONCE = 20_000
_KEYS_AT_ONCE = 500
_TABLES = (schema.runs, schema.parts, schema.cases, schema.contexts, schema.metrics, schema.results, schema.figures)


class Writer:
    """For the length of one transaction that holds the writers' lock."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._waiting: dict[sa.Table, list[Any]] = {table: [] for table in _TABLES}
        self._last = {t: connection.scalar(sa.select(sa.func.max(t.c.id))) or 0 for t in _TABLES if "id" in t.c}
        self._cases: dict[str, tuple[Settings, int]] = {}
        self._metrics: dict[tuple[str, str, str], int] = {}
        self._contexts: dict[str, int] = {}
        self._added: dict[str, tuple[int, int]] = {}
        self._imports = Imports(connection)

    def add(self, streamed: StreamedRecord) -> bool:
        """False if it is there already. A run that was stored unfinished gives way to one that got further."""
        record, origin = streamed.record, streamed.record.origin()
        if origin and origin.copy_of and self.find(origin.copy_of):
            return False
        if stored := self.find(record.id):
            if stored[1] <= len(record.pending):
                return False
            self._remove(stored[0])
        elif origin:
            if (outgrown := self._imports.outgrown_by(streamed)) is None:
                return False
            for run_id in outgrown:
                self._remove(run_id)
        is_replaced = bool(record.part or record.parts) and self._replace_parts(record)
        run_id = self._new(schema.runs, digest(record.id), _described(record, is_replaced))
        self._added[record.id] = run_id, len(record.pending)
        for place, data in enumerate(_compressed(streamed.json())):
            self._waiting[schema.parts].append({"run_id": run_id, "place": place, "data": data})
            if len(data) == _PART:
                self.flush()
        if not is_replaced:
            self._add_results(run_id, record.series_results() or [])
        if sum(map(len, self._waiting.values())) > _ROWS_AT_ONCE or len(self._waiting[schema.parts]) > 100:
            self.flush()
        return True

    def take_out(self, name: str) -> None:
        """Its results leave every series."""
        self._retire(self._id(name), schema.REMOVED)
        self._connection.execute(schema.runs.update().where(schema.runs.c.digest == digest(name)).values(pending=0))

    def put_back(self, name: str) -> None:
        record = reading.record(self._connection, name)
        assert record is not None
        self._remove(self._id(name))
        self.add(StreamedRecord(record))
        self.flush()

    def _id(self, name: str) -> int:
        stored = self.find(name)
        assert stored is not None
        return stored[0]

    def _retire(self, run_id: int, kind: str) -> None:
        for table in (schema.figures, schema.results):
            self._connection.execute(table.delete().where(table.c.run_id == run_id))
        self._connection.execute(schema.runs.update().where(schema.runs.c.id == run_id).values(kind=kind))

    def find(self, name: str) -> tuple[int, int] | None:
        """The row's id, and how many cases the run had left."""
        runs = schema.runs.c
        query = sa.select(runs.id, runs.pending).where(runs.digest == digest(name))
        return self._added.get(name) or next(((row.id, row.pending) for row in self._connection.execute(query)), None)

    def flush(self) -> None:
        for table, rows in self._waiting.items():
            if rows and isinstance(rows[0], tuple):  # there are millions, and these go to the driver as they are
                marks = ", ".join(["?" if self._connection.dialect.name == "sqlite" else "%s"] * len(table.c))
                statement = f"INSERT INTO {table.name} ({', '.join(table.c.keys())}) VALUES ({marks})"
                self._connection.exec_driver_sql(statement, rows)
            elif rows:
                self._connection.execute(table.insert(), rows)
            rows.clear()

    def _replace_parts(self, record: JobRecord) -> bool:
        """A result counts once, in the largest merge that has it. Returns whether that is another record."""
        self.flush()
        runs, own = schema.runs.c, set(record.parts or [record.id])
        query = sa.select(runs.id, runs.name, runs.details).where(
            runs.commit_id == record.source.commit, runs.kind.not_in([schema.REPLACED, schema.REMOVED])
        )
        others = {
            row.id: set(json.loads(row.details).get("parts", [row.name])) for row in self._connection.execute(query)
        }
        sharing = {run_id: parts for run_id, parts in others.items() if parts & own}
        if any(len(parts) > len(own) - bool(record.part) for parts in sharing.values()):
            return True
        for run_id in sharing:
            self._retire(run_id, schema.REPLACED)
        return False

    def _add_results(self, run_id: int, results: list[Result]) -> None:
        rows, figures = self._waiting[schema.results], self._waiting[schema.figures]
        for place, (result, case_id) in enumerate(zip(results, self._case_ids(results), strict=True)):
            rows.append((run_id, place, case_id, result.status, _text(result.reason), self._context_id(result)))
            for name, metric in result.metrics.items() if result.status in RAN else ():
                metric_id = self._metrics.get(key := (name, metric.unit, metric.better)) or self._metric_id(key)
                if math.isfinite(metric.value):
                    figures.append((run_id, place, metric_id, metric.value))

    def _case_ids(self, results: list[Result]) -> list[int]:
        ids = [
            known[1] if (known := self._cases.get(result.case)) and known[0] == result.settings else 0
            for result in results
        ]
        new = {place: json.dumps(results[place].settings, sort_keys=True) for place, id_ in enumerate(ids) if not id_}
        keys = {place: digest(results[place].case, settings) for place, settings in new.items()}
        stored = self._look_up(schema.cases, list(keys.values()))
        for place, key in keys.items():
            if key not in stored:
                stored[key] = self._new(schema.cases, key, {"name": _text(results[place].case), "settings": new[place]})
            ids[place] = stored[key]
            self._cases[results[place].case] = results[place].settings, stored[key]
        return ids

    def _context_id(self, result: Result) -> int | None:
        if (context := context_of(result)) is None:
            return None
        if (data := json.dumps(vars(context), sort_keys=True)) not in self._contexts:
            stored = self._look_up(schema.contexts, [key := digest(data)]).get(key)
            self._contexts[data] = stored or self._new(schema.contexts, key, {"data": data})
        return self._contexts[data]

    def _metric_id(self, metric: tuple[str, str, str]) -> int:
        row, key = dict(zip(("name", "unit", "better"), map(_text, metric), strict=True)), digest(*metric)
        self._metrics[metric] = self._look_up(schema.metrics, [key]).get(key) or self._new(schema.metrics, key, row)
        return self._metrics[metric]

    def _look_up(self, table: sa.Table, keys: list[str]) -> dict[str, int]:
        stored = {row["digest"]: row["id"] for row in self._waiting[table]} if keys else {}
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            query = sa.select(table.c.digest, table.c.id).where(table.c.digest.in_(keys[start : start + _KEYS_AT_ONCE]))
            stored |= {key: id_ for key, id_ in self._connection.execute(query)}  # noqa: C416
        return stored

    def _new(self, table: sa.Table, key: str, row: dict[str, Any]) -> int:
        self._last[table] += 1
        self._waiting[table].append({"id": self._last[table], "digest": key, **row})
        return self._last[table]

    def _remove(self, run_id: int) -> None:
        self.flush()
        for table in (schema.figures, schema.results, schema.parts):
            self._connection.execute(table.delete().where(table.c.run_id == run_id))
        self._connection.execute(schema.runs.delete().where(schema.runs.c.id == run_id))


def _described(record: JobRecord, is_replaced: bool) -> dict[str, Any]:
    source, started = record.source, record.started
    texts = {"name": record.id, "commit_id": source.commit, "branch": source.branch, "suite": record.suite}
    hardware = hardware_of(record.machine)
    details = {"environment": environment_of(record), "arguments": getattr(record, "arguments", None)}
    details |= {"merge_base": source.merge_base} | ({"parts": record.parts} if record.parts else {})
    if origin := record.origin():
        details["file"] = origin.file
    return {name: _text(text) if isinstance(text, str) else text for name, text in (texts | hardware).items()} | {
        "kind": schema.REPLACED if is_replaced else record.kind,
        "started": started.astimezone(UTC).replace(tzinfo=None) if started and started.tzinfo else started,
        "dirty": source.dirty,
        "pending": len(record.pending),
        "details": json.dumps(details),
    }


def _text(text: str | None) -> str | None:
    """PostgreSQL has no NUL. The record itself keeps it."""
    return text and text.replace("\0", "\ufffd")


def _compressed(chunks: Iterable[bytes]) -> Iterator[bytes]:
    compressor, ready = zstandard.ZstdCompressor(level=1, write_checksum=True).compressobj(), bytearray()
    for chunk in chunks:
        ready += compressor.compress(chunk)
        while len(ready) >= _PART:
            yield bytes(ready[:_PART])
            del ready[:_PART]
    ready += compressor.flush()
    yield from (bytes(ready[start : start + _PART]) for start in range(0, len(ready), _PART))
