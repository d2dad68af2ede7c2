"""Lists the history's runs, and gives its series point by point."""

from collections.abc import Iterator

import numpy as np
import sqlalchemy as sa

from jitlap.analysis.trends import lineage, subjects
from jitlap.analysis.trends.levels import Ints
from jitlap.analysis.trends.series import Timeline
from jitlap.api.history import timelines
from jitlap.errors import InputError, check_positive
from jitlap.pipeline.choice import Names, listed
from jitlap.record.changes import Course, History, Listed, Point
from jitlap.record.measurements import MetricFacts, RunFacts
from jitlap.record.metrics import METRICS
from jitlap.record.result import RAN
from jitlap.store.history import columns
from jitlap.store.history.database import opened
from jitlap.store.storage import Db, address
from jitlap.worker.clock import LATENCY
from jitlap.worker.errors import suggest


def history(
    keywords: Names = (),
    *,
    db: Db = None,
    metrics: Names = (),
    branch: str | None = None,
    last: int | None = None,
    any_hardware: bool = False,
) -> History:
    """The `runs` of the history, or with `keywords` or `metrics` the `series` that have them, the oldest first.

    Series are of the main branch and of `latency`, unless `branch` and `metrics` say otherwise.
    `last` keeps that many runs, or points of each series.
    """
    check_positive(last=last)
    newest = slice(-(last or 0), None)

    with opened(address(db), writes=False) as connection:
        if not (keywords or metrics):
            return History(branch=branch, runs=runs(connection, branch, newest))
        timeline = timelines.timeline_of(connection, branch, any_hardware, keywords)
        if not len(timeline.measured.run):
            names = [subjects.watched_name(*case) for case in columns.cases(connection).values()]
            raise InputError(f"the history has no such case. {suggest(''.join(listed(keywords)[:1]), names)}")
    series = list(courses(timeline, np.arange(len(timeline.subjects.all)), list(listed(metrics)), newest))
    if metrics and not series:
        names = [timeline.measured.metrics[index].name for index in np.unique(timeline.measured.metric) if index >= 0]
        asked = listed(metrics)[0]
        raise InputError(f"--metric: these cases have no {asked!r} here. {suggest(asked, names)}")
    return History(branch=timeline.line.branch, series=series, notes=timeline.left_out())


def runs(connection: sa.Connection, branch: str | None, newest: slice) -> list[Listed]:
    every = columns.runs(connection)
    ids = [id_ for id_, run in every.items() if not branch or lineage.plain(run.branch or "") == lineage.plain(branch)]
    return [listing(every[id_], statuses) for id_, statuses in columns.statuses(connection, ids[newest]).items()]


def listing(run: RunFacts, statuses: dict[str, int]) -> Listed:
    fields = {name: getattr(run, name) for name in ("id", "time", "commit", "branch", "dirty", "suite")}
    return Listed(**fields, machine=run.host, hardware=subjects.hardware(run), statuses=statuses)


def courses(timeline: Timeline, of: Ints, wanted: list[str], newest: slice) -> Iterator[Course]:
    measured = timeline.measured
    for points in timeline.points(of):
        subject, rows = timeline.subject(points[0][0]), np.concatenate(points)
        own = {index: measured.metrics[index] for index in np.unique(measured.metric[rows]).tolist() if index >= 0}
        chosen = {index: metric for index, metric in own.items() if metric.name in (wanted or [LATENCY])}
        never_ran = {-1: MetricFacts(LATENCY, METRICS[LATENCY].unit, METRICS[LATENCY].better)}
        for index, (name, unit, better) in (chosen if wanted else chosen or own or never_ran).items():
            shown = list(_points(timeline, points, index))[newest]
            yield Course(
                case=subject.name, metric=name, hardware=subject.hardware, unit=unit, better=better, points=shown
            )


def _points(timeline: Timeline, points: list[list[int]], metric: int) -> Iterator[Point]:
    measured, workload = timeline.measured, None
    for rows in points:
        row = timeline.deciding_row(rows)
        occasion, status = timeline.occasion(row), measured.status_at(row)
        values = [measured.value[row] for row in rows if measured.metric[row] == metric >= 0 and status in RAN]
        before, workload = workload, measured.context_at(row).workload or workload
        yield Point(
            commit=occasion.commit,
            build=occasion.build,
            time=timeline.occasion(timeline.earliest[row]).run.time,
            runs=list(dict.fromkeys(timeline.occasion(row).run.id for row in rows)),
            status=status,
            reason=measured.reasons.get(row),
            value=float(np.median(values)) if values else None,
            edited=before not in (None, workload),
        )
