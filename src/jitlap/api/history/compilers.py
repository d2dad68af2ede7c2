"""Sets the compilers of a board side by side: their newest results, and how their totals have moved."""

import math
from collections.abc import Iterator
from datetime import datetime

import numpy as np

from jitlap.analysis.trends import backend_trends, subjects
from jitlap.analysis.trends.backend_trends import PASS_RATE, Readings
from jitlap.analysis.trends.levels import Ints
from jitlap.analysis.trends.standings import passing, standings
from jitlap.api.history.board import Board, Track, current
from jitlap.record.board import Moment, Standings
from jitlap.record.measurements import STATUSES
from jitlap.record.result import Metric, Result, Turns
from jitlap.store.history import schema

_MOST_MOMENTS = 400
_MOST_POINTS = 30


def tables(board: Board) -> list[Standings]:
    by_hardware: dict[str, list[Track]] = {}
    for track in board.tracks.values():
        by_hardware.setdefault(board.timeline.subjects.all[track.subject].hardware, []).append(track)
    return [table for hardware, own in by_hardware.items() for table in _tables(board, hardware, own)]


def _tables(board: Board, hardware: str, every: list[Track]) -> Iterator[Standings]:
    timeline = board.timeline
    tracks = {timeline.subjects.all[track.subject].name: track for track in current(timeline, every)}
    runs = {name: timeline.occasion(track.last).run for name, track in tracks.items()}
    imported = {name for name, run in runs.items() if run.id.startswith(schema.IMPORT)}
    records = board.records({run.id for name, run in runs.items() if name not in imported})
    turns = {(record.id, result.case): result.turns for record in records for result in record.all_results()}
    results = [_newest(board, track, turns) for track in tracks.values()]
    for table in standings(results, hardware, imported):
        names = [cell.case for contest in table.workloads for cell in contest.backends.values()]
        times: list[datetime] = list(filter(None, (runs[name].time for name in names)))
        table.time = max(times, default=None)
        _add_trends(board, table, {name: _readings(board, tracks[name], name in imported) for name in names})
        yield table


def _newest(board: Board, track: Track, turns: dict[tuple[str, str], list[Turns]]) -> Result:
    timeline, measured = board.timeline, board.timeline.measured
    case, settings = measured.cases[measured.case[track.last]]
    result = Result(
        case=timeline.subjects.all[track.subject].name,
        settings={key: value for key, value in settings.items() if not subjects.is_incidental(key)},
        status=measured.status_at(track.last),
        reason=measured.reasons.get(track.last),
        turns=turns.get((timeline.occasion(track.last).run.id, case), []),
    )
    for series in track.series:
        if measured.ran[track.last] and timeline.point[series.rows[-1]] == timeline.point[track.last]:
            name, unit = series.metric.name, series.metric.unit
            # Cases that took no turns are ranked by these, as if each point were a process.
            since = max((alert.step.at for alert in track.alerts if alert.change.metric == name), default=0)
            samples = [[value] for value in series.values[since:][::-1][:_MOST_POINTS].tolist() if value > 0]
            result.metrics[name] = Metric(value=float(series.values[-1]), unit=unit, samples=samples)
    return result


def _moments(board: Board, rows: Ints) -> Ints:
    """Numbers that rise along the branch. A moment's remainder is the index of its occasion."""
    timeline = board.timeline
    moments: Ints = timeline.rank[rows] * len(timeline.occasions) + timeline.occasion_of[timeline.earliest[rows]]
    return moments


def _readings(board: Board, track: Track, is_imported: bool) -> dict[str, Readings]:
    readings = {own.metric.name: Readings(_moments(board, own.rows), own.values) for own in track.series}
    rows = np.concatenate([*(own.rows for own in track.series[:1]), np.array(track.failures, int)])
    good = [STATUSES.index(status) for status in passing(is_imported)]
    order = np.argsort(moments := _moments(board, rows), kind="stable")
    passes = np.isin(board.timeline.measured.status[rows], good).astype(float)
    return readings | {PASS_RATE: Readings(moments[order], passes[order])}


def _add_trends(board: Board, table: Standings, cases: dict[str, dict[str, Readings]]) -> None:
    timeline = board.timeline
    moments = np.unique(np.concatenate([own.moments for case in cases.values() for own in case.values()]))
    occasions = [timeline.occasions[at] for at in (moments % len(timeline.occasions)).tolist()]
    # A run has an occasion for each compiler, and its last one stands for it.
    ends = {(occasion.run.id, occasion.commit): at for at, occasion in enumerate(occasions)}
    kept = sorted(ends.values())[-_MOST_MOMENTS:]
    if len(kept) < 2:
        return
    table.moments = [Moment(commit=occasions[at].commit, time=occasions[at].run.time) for at in kept]
    for name, lines in backend_trends.trends(table, cases, moments[kept]).items():
        table.trends[name] = {
            backend: [value if math.isfinite(value) else None for value in values.tolist()]
            for backend, values in lines.items()
        }
