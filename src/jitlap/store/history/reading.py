"""Reads the history: whole records, or their figures as rows."""

import functools
import json
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pydantic_core
import sqlalchemy as sa
import zstandard

from jitlap.errors import HistoryError, InputError
from jitlap.record.case import has_keyword
from jitlap.record.job import JobRecord, record_of
from jitlap.record.rows import MAIN_SETTINGS, Row
from jitlap.record.streamed import StreamedRecord
from jitlap.store.history import schema
from jitlap.store.history.schema import digest

_runs, _cases, _results, _figures = (table.c for table in (schema.runs, schema.cases, schema.results, schema.figures))
_NO_METRIC = {"metric": None, "unit": None, "better": None}
OLDEST_FIRST = (sa.case((_runs.started.is_(None), 0), else_=1), _runs.started, _runs.id)
_ROWS_AT_ONCE = 10_000


@dataclass(frozen=True)
class Filter:
    """What is empty keeps all."""

    runs: Sequence[str] = ()
    keywords: Sequence[str] = ()
    metrics: Sequence[str] = ()
    better: str | None = None


def record(connection: sa.Connection, name: str) -> JobRecord | None:
    run_id = connection.scalar(sa.select(_runs.id).where(_runs.digest == digest(name)))
    return None if run_id is None else record_of(name, _parsed(connection, run_id, name))


def streamed(connection: sa.Connection, run_id: int, name: str) -> StreamedRecord:
    """With its samples packed."""
    record: StreamedRecord = _parsed(connection, run_id, name, functools.partial(StreamedRecord.parse, name))
    return record


def whole_runs(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(_runs.name).where(_runs.pending == 0)))


def removed_runs(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(_runs.name).where(_runs.kind == schema.REMOVED)))


def imports(connection: sa.Connection) -> Iterator[tuple[str, str]]:
    """The id of each imported run, and the file that it came from."""
    query = sa.select(_runs.id, _runs.name).where(_runs.name.startswith(schema.IMPORT)).order_by(*OLDEST_FIRST)
    for run_id, name in connection.execute(query).all():
        yield name, (_parsed(connection, run_id, name).get("imported") or {}).get("file", "")


def latest(connection: sa.Connection) -> str | None:
    """The id of the newest run with results."""
    query = sa.select(_runs.name).where(_runs.kind == "run").order_by(*(key.desc() for key in OLDEST_FIRST))
    name: str | None = connection.scalar(query.limit(1))
    return name


class Rows:
    """The oldest run first. A result with no figures has one row, with no metric."""

    def __init__(self, connection: sa.Connection, wanted: Filter, samples: bool) -> None:
        self._connection, self._samples = connection, samples
        self._conditions: list[sa.ColumnElement[bool]] = []
        if wanted.runs:
            self._conditions.append(among(_results.run_id, [self._run_id(name) for name in wanted.runs]))
        if wanted.keywords:
            names = connection.execute(sa.select(_cases.id, _cases.name))
            kept = [id_ for id_, name in names if has_keyword(name, wanted.keywords)]
            self._conditions.append(among(_results.case_id, kept))
        self._metrics: dict[int | None, dict[str, Any]] = {
            row.id: {"metric": row.name, "unit": row.unit, "better": row.better}
            for row in connection.execute(sa.select(schema.metrics))
            if (not wanted.metrics or row.name in wanted.metrics) and wanted.better in (None, row.better)
        }
        self._metrics[None] = _NO_METRIC
        contexts = {row.id: json.loads(row.data) for row in self._used(schema.contexts, "context_id")}
        self._contexts = {id_: _build_columns(context) for id_, context in contexts.items()}
        self._cases = {row.id: (row.name, json.loads(row.settings)) for row in self._used(schema.cases, "case_id")}

    @property
    def settings(self) -> list[str]:
        """The names of all that the rows have."""
        return sorted({name for _, settings in self._cases.values() for name in settings})

    def __iter__(self) -> Iterator[Row]:
        runs = self._used(schema.runs, "run_id", *OLDEST_FIRST)
        cases = {id_: {"case": name, **dict.fromkeys(MAIN_SETTINGS), **own} for id_, (name, own) in self._cases.items()}
        step = max(1, _ROWS_AT_ONCE // max(len(cases), 1))
        for some in (runs[start : start + step] for start in range(0, len(runs), step)):
            figures: dict[int, list[Any]] = {run.id: [] for run in some}
            for figure in self._connection.execute(self._query(figures, len(some) < len(runs))):
                figures.get(figure[0], []).append(figure)  # another writer may have added a run since
            for run in some:
                head = _run_columns(run)
                kept = _parsed(self._connection, run.id, run.name)["results"] if self._samples else None
                for _, place, case_id, status, reason, context_id, metric_id, value in figures[run.id]:
                    if (metric := self._metrics.get(metric_id)) and case_id in cases:
                        row = {**head, **cases[case_id], "compiler": None, **self._contexts.get(context_id, {})}
                        row |= {"status": status, "reason": reason, **metric, "value": value}
                        if kept is not None:
                            row["samples"] = kept[place]["metrics"].get(metric["metric"], {}).get("samples", [])
                        yield row

    def _query(self, run_ids: Collection[int], is_part: bool) -> sa.Select[Any]:
        joined = schema.results.outerjoin(schema.figures)
        columns = (_results.run_id, _results.place, _results.case_id, _results.status, _results.reason)
        query = sa.select(*columns, _results.context_id, _figures.metric_id, _figures.value).select_from(joined)
        conditions = [*self._conditions, among(_results.run_id, run_ids)] if is_part else self._conditions
        return query.where(*conditions).order_by(_results.run_id, _results.place, _figures.metric_id)

    def _used(self, table: sa.Table, column: str, *order: Any) -> Sequence[Any]:
        query = sa.select(table).order_by(*order)
        if self._conditions:
            query = query.where(table.c.id.in_(sa.select(_results[column]).where(*self._conditions)))
        elif table is schema.runs:
            query = query.where(_runs.kind == "run")
        return self._connection.execute(query).all()

    def _run_id(self, name: str) -> int:
        row = self._connection.execute(sa.select(_runs.id, _runs.kind).where(_runs.digest == digest(name))).first()
        if row is None:
            raise InputError(f"--run: the history has no run {name!r}. Check its id, or store it with `jitlap sync`")
        if row.kind == schema.REMOVED:
            raise InputError(f"--run: {name} was removed from the history. Put it back with `jitlap remove --undo`")
        if row.kind != "run":
            raise InputError(
                f"--run: {name} is from `jitlap {row.kind}`, so it has no rows. Use: jitlap show {name} --json -"
            )
        return int(row.id)


def among(column: Any, ids: Collection[int]) -> sa.ColumnElement[bool]:
    """The ids are written into the statement, since a server takes only so many parameters."""
    condition: sa.ColumnElement[bool] = column.in_(sa.bindparam(None, list(ids), expanding=True, literal_execute=True))
    return condition


def _build_columns(context: dict[str, Any]) -> Row:
    """A case with `git` measured that commit, whatever was checked out."""
    commit = {"commit": context["commit"], "dirty": False} if context["commit"] else {}
    own = context.get("machine")
    machine = {"machine": own["host"], **{key: own[key] for key in ("cpu", "cores", "gpu")}} if own else {}
    return {"compiler": context["build"], **commit, **machine}


def _run_columns(run: Any) -> Row:
    time: datetime | None = run.started and run.started.replace(tzinfo=UTC)
    fields = {"run": run.name, "time": time, "commit": run.commit_id, "branch": run.branch, "dirty": run.dirty}
    return fields | {"suite": run.suite, "machine": run.host, "cpu": run.cpu, "cores": run.cores, "gpu": run.gpu}


def _parsed(
    connection: sa.Connection, run_id: int, name: str, parse: Callable[[bytes], Any] = pydantic_core.from_json
) -> Any:
    parts = schema.parts.c
    packed = b"".join(connection.scalars(sa.select(parts.data).where(parts.run_id == run_id).order_by(parts.place)))
    try:
        return parse(zstandard.ZstdDecompressor().decompressobj().decompress(packed))
    except (zstandard.ZstdError, ValueError):
        raise HistoryError(
            f"the history's record of run {name} is damaged. Restore the database from a backup"
        ) from None
