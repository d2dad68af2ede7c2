"""Finds the spells in which a case failed, was wrong or could not run."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jitlap.analysis.trends.change_points import LASTING
from jitlap.analysis.trends.levels import Ints
from jitlap.analysis.trends.series import Timeline
from jitlap.record.result import FAILURES, RAN

_RELAPSES = 3  # make a failure that comes and goes
_SELDOM, _SELDOM_RELAPSES = 20, 5  # as do this many lone failures, each within that many points of the last


class Spell(NamedTuple):
    """Places among a case's points. `end` is that of the point from which it is mended."""

    at: int
    end: int | None
    is_lasting: bool
    remark: str | None = None


def of_cases(timeline: Timeline) -> Iterator[tuple[Ints, list[Spell]]]:
    """For each case that ever did not run, a row of each of its points, and its spells."""
    measured, lapses = timeline.measured, _lapses(timeline)
    for points in timeline.points(np.unique(timeline.subjects.of_row[~measured.ran])):
        rows = [timeline.deciding_row(point) for point in points]
        failed_runs = [sum(not measured.ran[row] for row in point) for point in points]
        spells = list(_spells([measured.status_at(row) for row in rows], failed_runs))
        if lapse := lapses.pop(int(timeline.subjects.of_row[rows[0]]), None):
            spells.append(Spell(len(rows), None, True))
        yield np.array([*rows, *(lapse or ())]), spells
    for lapse in lapses.values():  # it was never available
        yield np.array(lapse), [Spell(0, None, True)]


def _spells(statuses: Sequence[str], failed_runs: Sequence[int]) -> Iterator[Spell]:
    """A wrong answer counts at once. Any other failure counts from its second run, since machines fail too."""
    count = len(statuses)
    stretches = [
        list(places) for ran, places in itertools.groupby(range(count), lambda at: statuses[at] in RAN) if not ran
    ]

    def runs_of(places: list[int]) -> int:
        return sum(failed_runs[at] for at in places)

    def is_lone(places: list[int]) -> bool:
        return runs_of(places) == 1 and statuses[places[0]] != "wrong"

    clusters = _clusters(stretches, LASTING)
    lone = [stretch for cluster in clusters if len(cluster) < _RELAPSES for stretch in cluster if is_lone(stretch)]
    seldom = [cluster for cluster in _clusters(lone, _SELDOM) if len(cluster) >= _SELDOM_RELAPSES]
    in_seldom = {stretch[0] for cluster in seldom for stretch in cluster}
    for cluster in sorted(
        [*seldom, *([stretch for stretch in cluster if stretch[0] not in in_seldom] for cluster in clusters)]
    ):
        is_flaky, patience = len(cluster) >= _RELAPSES, _SELDOM if cluster in seldom else LASTING
        for places in [list(itertools.chain(*cluster))] if is_flaky else cluster:
            start, end = places[0], places[-1] + 1
            is_over = end + (patience - 1 if is_flaky else 0) < count
            remark = f"it comes and goes: {len(places)} of {end - start} points" if is_flaky else None
            for at in sorted({start, next((at for at in places if statuses[at] == "wrong"), start)}):
                is_lasting = runs_of(places) > 1 or statuses[at] == "wrong"
                is_no_news = at == 0 and (is_over or not any(statuses[place] in FAILURES for place in places))
                if not is_no_news and (is_lasting or not is_over):
                    yield Spell(at, end if is_over else None, is_lasting, remark)


def _clusters(stretches: list[list[int]], gap: int) -> list[list[list[int]]]:
    clusters: list[list[list[int]]] = []
    for stretch in stretches:
        if not clusters or stretch[0] - clusters[-1][-1][-1] > gap:
            clusters.append([])
        clusters[-1].append(stretch)
    return clusters


def _lapses(timeline: Timeline) -> dict[int, list[int]]:
    """By subject, a row of each newest point at which it is unavailable, unless another machine runs it meanwhile."""
    if not len(rows := timeline.unavailable):
        return {}
    place = timeline.rank * (len(timeline.measured.runs) + 1) + timeline.measured.run
    case, latest = timeline.subjects.case[timeline.subjects.of_row], np.full(len(timeline.subjects.all), -1)
    np.maximum.at(latest, case[timeline.kept], place[timeline.kept])
    by_subject: dict[int, dict[int, int]] = {}
    for row in sorted(rows[place[rows] > latest[case[rows]]].tolist(), key=place.__getitem__):
        by_subject.setdefault(int(timeline.subjects.of_row[row]), {}).setdefault(int(timeline.point[row]), row)
    return {subject: list(points.values()) for subject, points in by_subject.items() if len(points) >= LASTING}
