"""Tells a step from a switch between two modes that a series keeps going back and forth between.

A step is dropped where the series goes back and forth between its two levels at least four times within 50 points, and
usually stays for at most 12. It counts again once a stay is three times the longest other one, or the newest has a
chance of under 1 in 5,000 by the earlier stays at its mode. A visit of one point is a spike, and no stay, unless five
other series have modes with the same gap.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from jitlap.analysis.trends.change_points import ChangePoint
from jitlap.analysis.trends.levels import Floats

_REACH = 50  # points on each side
_FEWEST_SWITCHES = 4
_LONGEST_USUAL_STAY = 12  # beyond it, these are changes and their fixes
_AT_A_MODE = 0.8  # of the points
_UNLIKELY = 2e-4
_WITNESSES, _LIKE_GAP = 5, 0.1

Stay = tuple[int, int]
"""-1 for the level before a step or 1 for that after it, and a number of points."""


def without_switches(values: Sequence[Floats], steps: Sequence[list[ChangePoint]]) -> list[list[ChangePoint]]:
    """Where several series have modes with one gap, that is the machine's, and less evidence will do in the others."""
    pairs = list(zip(values, steps, strict=True))
    kept = [[step for step in own if not _is_switch(row, step, shortest_stay=2)] for row, own in pairs]
    gaps = [[step.size for step in own if step not in left] for own, left in zip(steps, kept, strict=True)]
    usual = np.array([np.median(own) for own in gaps if own])

    def is_usual(step: ChangePoint) -> bool:
        return bool((np.abs(usual - step.size) < _LIKE_GAP * step.size).sum() >= _WITNESSES)

    return [
        [step for step in own if not (is_usual(step) and _is_switch(row, step, shortest_stay=1))]
        for row, own in zip(values, kept, strict=True)
    ]


def _is_switch(values: Floats, step: ChangePoint, shortest_stay: int) -> bool:
    early, late = max(step.at - _REACH, 0), step.at + _REACH
    modes = np.select([np.abs(values - level) < step.size / 3 for level in (step.before, step.after)], [-1, 1])
    # One side will do, since a real step on the other moves both modes.
    windows = modes[early:late], modes[early : step.at + _REACH // 5], modes[max(step.at - _REACH // 5, 0) : late]
    if (window := next((window for window in windows if _is_bimodal(window, shortest_stay)), None)) is None:
        return False
    before, after = _length(modes[: step.at][::-1], 1), _length(modes[step.at :], -1)
    is_new = (modes[early : step.at] == 1).sum() < shortest_stay and step.at > before + _LONGEST_USUAL_STAY
    longest = sorted(length for _, length in _stays(window, shortest_stay))
    is_long = max(before, after) > max(3 * longest[-2], _LONGEST_USUAL_STAY)
    return not (is_new or is_long or (step.at + after == len(values) and _has_settled(modes[: step.at], after)))


def _stays(modes: Floats, shortest: int) -> list[Stay]:
    runs = [(mode, len(list(points))) for mode, points in itertools.groupby(modes[modes != 0].tolist())]
    long = itertools.groupby((run for run in runs if run[1] >= shortest), lambda run: run[0])
    return [(mode, sum(length for _, length in alike)) for mode, alike in long]


def _is_bimodal(modes: Floats, shortest_stay: int) -> bool:
    lengths = [length for _, length in _stays(modes, shortest_stay)]
    is_often = len(lengths) > _FEWEST_SWITCHES and np.median(lengths) <= _LONGEST_USUAL_STAY
    return bool(is_often and np.mean(modes != 0) >= _AT_A_MODE)


def _has_settled(earlier: Floats, length: int) -> bool:
    """Whether the last stay is longer than the earlier ones at its mode explain, if each point may end a stay."""
    visits = [stay for mode, stay in _stays(earlier, 1) if mode == 1]
    return length > _LONGEST_USUAL_STAY and (sum(visits) / (sum(visits) + length)) ** len(visits) < _UNLIKELY


def _length(modes: Floats, other: int) -> int:
    """Of the stay at the start, which two points in a row at the `other` mode end."""
    ends = np.flatnonzero((modes[:-1] == other) & (modes[1:] == other))
    return int(ends[0]) if len(ends) else len(modes)
