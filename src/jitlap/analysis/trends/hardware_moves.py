"""What it means for a case's alerts that it has moved to other hardware, or is no longer run."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from jitlap.analysis.trends.change_points import LASTING, ChangePoint
from jitlap.analysis.trends.levels import FINEST, Floats
from jitlap.analysis.trends.series import Series, Timeline
from jitlap.analysis.trends.silent_runners import RETIRED

_RUNS_ELSEWHERE = 20
_DEVIATIONS = 8


def predecessors(all_series: Sequence[Series]) -> dict[int, int]:
    """By position: the series of the same case and metric on other hardware that ended last before it began."""
    alike = defaultdict(list)
    for index, series in enumerate(all_series):
        alike[series.subject.name, series.metric].append(index)
    predecessor_of = {}
    for members in alike.values():
        if len(members) == 1:
            continue
        for index in members:
            if earlier := [other for other in members if all_series[other].rows.max() < all_series[index].rows.min()]:
                predecessor_of[index] = max(earlier, key=lambda other: all_series[other].rows.max())
    return predecessor_of


def early_step(values: Floats, steps: list[ChangePoint], earlier: Floats, margin: float) -> ChangePoint | None:
    """One too near the start for the series' own noise to be known. That of its predecessor stands in."""
    values = values[: steps[0].at if steps else None]
    if len(earlier) <= LASTING or (steps and steps[0].at < LASTING):
        return None
    stretches = [stretch for stretch in (earlier, values[2:]) if len(stretch) > 2]
    spread = max(FINEST, *(float(np.median(np.abs(np.diff(stretch)))) for stretch in stretches))
    for at in range(1, min(LASTING, len(values))):
        before, after = float(np.median(values[:at])), float(np.median(values[at:]))
        side = np.sign(after - before)
        gap = (side * values[at : at + LASTING]).min() - (side * values[:at]).max()
        if min(gap, abs(after - before)) > max(margin, _DEVIATIONS * spread):
            return ChangePoint(at, at - 1, at, before, after, len(values) - at >= LASTING)
    return None


def is_retired(timeline: Timeline, subject: int) -> bool:
    """Whether it has been silent for far longer than it ever was, while the rest went on."""
    measured, of_row = timeline.measured, timeline.subjects.of_row
    own = np.unique(measured.run[of_row == subject])
    alike = np.unique(measured.run[timeline.subjects.case[of_row] == timeline.subjects.case[subject]])
    places = np.searchsorted(alike, own)
    if len(alike) - 1 - places[-1] >= max(_RUNS_ELSEWHERE, 3 * np.diff(places).max(initial=0)):
        return True
    times: list[datetime] = [time for run in own if (time := measured.runs[run].time)]
    newest = measured.runs[-1].time
    gaps = (2 * (later - time) for time, later in itertools.pairwise(times))
    return bool(times and newest and newest - times[-1] > max([RETIRED, *gaps]))
