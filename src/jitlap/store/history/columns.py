"""Reads the history's figures as columns, which is quick enough for millions."""

import itertools
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC
from typing import Any

import numpy as np
import numpy.typing as npt
import sqlalchemy as sa

from jitlap.record.case import Settings, concealed
from jitlap.record.measurements import STATUSES, Context, Measurements, MetricFacts, RunFacts
from jitlap.record.result import RAN
from jitlap.record.secrets import conceal
from jitlap.store.history import schema
from jitlap.store.history.reading import OLDEST_FIRST, among

_runs, _results, _figures = (table.c for table in (schema.runs, schema.results, schema.figures))
_ROWS_AT_ONCE = 50_000


def runs(connection: sa.Connection) -> dict[int, RunFacts]:
    """Those with results, by their row's id, the oldest first."""
    query = sa.select(schema.runs).where(_runs.kind == "run").order_by(*OLDEST_FIRST)
    return {row.id: _facts(row) for row in connection.execute(query)}


def other_jobs(connection: sa.Connection) -> list[tuple[str, RunFacts]]:
    """The A/Bs, replays, profiles, reductions and bisections, each with its kind."""
    is_other = _runs.kind.not_in(["run", schema.REPLACED, schema.REMOVED])
    query = sa.select(schema.runs).where(is_other).order_by(*OLDEST_FIRST)
    return [(row.kind, _facts(row)) for row in connection.execute(query)]


def stamp(connection: sa.Connection) -> object:
    """Differs whenever the history does."""
    counts = connection.execute(sa.select(sa.func.count(), sa.func.max(_runs.id), sa.func.sum(_runs.pending))).one()
    removed = sorted(connection.scalars(sa.select(_runs.id).where(_runs.kind == schema.REMOVED)))
    return tuple(counts), removed, sorted(connection.scalars(sa.select(schema.acceptances.c.data)))


def cases(connection: sa.Connection) -> dict[int, tuple[str, Settings]]:
    """A name is concealed again, so that one that was stored with its secret stays in its series."""
    rows = connection.execute(sa.select(schema.cases))
    return {row.id: (conceal("", row.name), concealed(json.loads(row.settings))) for row in rows}


def statuses(connection: sa.Connection, run_ids: Sequence[int]) -> dict[int, dict[str, int]]:
    counts: dict[int, dict[str, int]] = {run_id: {} for run_id in run_ids}
    keys = _results.run_id, _results.status
    query = sa.select(*keys, sa.func.count()).where(among(_results.run_id, run_ids)).group_by(*keys).order_by(*keys)
    for run_id, status, count in connection.execute(query):
        counts[run_id][status] = count
    for run_id, count in connection.execute(sa.select(_runs.id, _runs.pending).where(_runs.pending > 0)):
        counts.get(run_id, {})["not run"] = count
    return counts


def load(connection: sa.Connection, wants: Callable[[str, Settings], bool] | None = None) -> Measurements:
    """`wants` picks cases. The runs are read first, so that all else is there for them whatever is being written."""
    facts = runs(connection)
    wanted = {id_: case for id_, case in cases(connection).items() if wants is None or wants(*case)}
    contexts = {0: Context()}
    contexts |= {row.id: Context(**json.loads(row.data)) for row in connection.execute(sa.select(schema.contexts))}
    metrics = {
        row.id: MetricFacts(row.name, row.unit, row.better) for row in connection.execute(sa.select(schema.metrics))
    }
    conditions = [] if wants is None else [among(_results.case_id, wanted)]

    status = sa.case(
        {name: index for index, name in enumerate(STATUSES)}, value=_results.status, else_=STATUSES.index("failed")
    )
    may_lack = (sa.func.coalesce(column, 0) for column in (_results.context_id, _figures.metric_id, _figures.value))
    query = sa.select(_results.run_id, _results.place, _results.case_id, status, *may_lack).where(*conditions)
    table = _table(connection, query.select_from(schema.results.outerjoin(schema.figures)))
    table = table[np.isin(table[:, 0], list(facts))]
    context = _places(table[:, 4], list(contexts))
    split_runs, run = _by_machine([*facts.values()], [*contexts.values()], _places(table[:, 0], list(facts)), context)
    order = np.lexsort((table[:, 1], run))
    table, run, context = table[order], run[order], context[order]

    query = sa.select(_results.run_id, _results.place, _results.reason).where(_results.status.not_in(RAN), *conditions)
    reasons = {(run_id, place): reason for run_id, place, reason in connection.execute(query)}
    bare = np.flatnonzero(table[:, 5] == 0)
    by_row = zip(bare.tolist(), map(reasons.get, map(tuple, table[bare, :2].astype(int).tolist())), strict=True)
    return Measurements(
        runs=split_runs,
        cases=list(wanted.values()),
        contexts=list(contexts.values()),
        metrics=list(metrics.values()),
        reasons={row: reason for row, reason in by_row if reason},
        run=run,
        case=_places(table[:, 2], list(wanted)),
        status=table[:, 3].astype(np.int64),
        context=context,
        metric=_places(table[:, 5], list(metrics)),
        value=table[:, 6].copy(),
    )


def _by_machine(
    runs: list[RunFacts], contexts: list[Context], run: npt.NDArray[np.int64], context: npt.NDArray[np.int64]
) -> tuple[list[RunFacts], npt.NDArray[np.int64]]:
    """A run on several machines counts as one on each, under the same id. Also gives each row's."""
    known = {"null": 0}
    texts = (json.dumps(entry.machine, sort_keys=True) for entry in contexts)
    codes = np.array([known.setdefault(text, len(known)) for text in texts])
    if len(known) == 1:
        return runs, run
    machines, split_runs = list(map(json.loads, known)), []
    pairs, places = np.unique(run * len(known) + codes[context], return_inverse=True)
    for pair in pairs.tolist():
        facts, own = runs[pair // len(known)], machines[pair % len(known)]
        ours = {key: value for key, value in facts.environment.items() if key == "jitlap"}
        split_runs.append(replace(facts, **own | {"environment": own["environment"] | ours}) if own else facts)
    return split_runs, places


def _table(connection: sa.Connection, query: sa.Select[Any]) -> npt.NDArray[np.float64]:
    parts = connection.execute(query, execution_options={"yield_per": _ROWS_AT_ONCE}).partitions()
    flat = [np.fromiter(itertools.chain.from_iterable(rows), float) for rows in parts]
    return np.concatenate([np.empty(0), *flat]).reshape(-1, len(query.selected_columns))


def _places(ids: npt.NDArray[np.float64], known: list[int]) -> npt.NDArray[np.int64]:
    places = np.full(max(known, default=0) + 1, -1)
    places[known] = range(len(known))
    return places[ids.astype(np.int64)]


def _facts(row: Any) -> RunFacts:
    time, details = row.started and row.started.replace(tzinfo=UTC), json.loads(row.details)
    source, machine = (row.commit_id, row.branch, row.dirty), (row.host, row.cpu, row.cores, row.gpu)
    more = details["environment"], details["arguments"], details.get("merge_base")
    return RunFacts(row.name, time, *source, row.suite, *machine, *more)
