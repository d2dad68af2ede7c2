"""Finds the change points, or steps, in a suite's series. docs/changes.md has an outline.

A series is a row of logarithms, with NaN where it has no point.

The levels and the common noise are fitted in turns, three times. Taking out the common noise would also take out a step
of the whole suite, so the factors are searched for steps too. At such a step, each series is judged with all its noise.
"""

import itertools
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from jitlap.analysis.trends import common_noise, levels
from jitlap.analysis.trends.levels import Floats, middle

LASTING = 5
"""The points that a new level takes to be more than a spike."""

_FEWEST_BEFORE = 3
_PASSES = 3
_CROWD = 0.15  # of a suite's series
_NEAR = 4  # columns
_SURE = 0.97
_SUSPECT = 4.5  # deviations
_STRICT_TOGETHER = 1.3
_STRICT_FOR_SUITE = 2.0


@dataclass(frozen=True)
class ChangePoint:
    """`at` is the first changed column. It could be any after `good`, up to `bad`."""

    at: int
    good: int
    bad: int
    before: float
    after: float
    is_lasting: bool = True

    @property
    def size(self) -> float:
        return abs(self.after - self.before)


@dataclass
class _Stretch:
    start: int
    end: int
    level: float

    def __len__(self) -> int:
        return self.end - self.start


def alone(values: Floats, margins: Floats) -> list[list[ChangePoint]]:
    """For series that have nothing to do with each other. `margins` has each one's smallest step."""
    steps = _steps(values, levels.fit(values), margins)
    return _with_newest(steps, values, steps, margins)


def together(values: Floats, margins: Floats) -> list[list[ChangePoint]]:
    """For series whose columns are the same runs."""
    fitted = np.zeros_like(values)
    for _ in range(_PASSES):
        common = common_noise.find(values - fitted)
        fitted = levels.fit(values - common.shares, common.unrest, rounds=2, strictness=_STRICT_TOGETHER)
    steps = own = _steps(values - common.shares, fitted, margins, common.unrest)
    for crowd in (crowds := _crowds(steps)):
        steps = _without_echoes(steps, crowd, margins)
    if shared := _steps_of_the_suite(common, crowds, float(margins.min())):
        steps = _judged_again(values, steps, shared, margins)
    steps = _with_newest(steps, values - common.shares, own, margins)
    return _agreed(_with_newest(steps, values, steps, margins), values)


def exact(values: Floats, margin: float) -> list[ChangePoint]:
    """For a series with no noise. Changes under the margin add up."""
    steps, level = [], float(values[0])
    for at in (np.flatnonzero(np.diff(values)) + 1).tolist():
        if abs(values[at] - level) > margin:
            steps.append(ChangePoint(at, at - 1, at, level, level := float(values[at])))
    return steps


def path(steps: list[ChangePoint], length: int) -> Floats:
    """How far the steps have taken a series at each column."""
    moves = np.zeros(length)
    for step in steps:
        moves[step.at] += step.after - step.before
    return np.cumsum(moves)


def _steps(values: Floats, fitted: Floats, margins: Floats, unrest: Floats | None = None) -> list[list[ChangePoint]]:
    steps: list[list[ChangePoint]] = [[] for _ in values]
    rows = np.flatnonzero(np.fmax.reduce(fitted, axis=1) - np.fmin.reduce(fitted, axis=1) >= margins)
    widths = np.ones(values.shape[1]) if unrest is None else unrest
    for row in rows:
        columns = np.flatnonzero(~np.isnan(values[row]))
        own, level, width = values[row, columns], fitted[row, columns], widths[columns]
        stretches = _stretches(level, margins[row])
        noise = levels.noise_of(((own - level) / width)[None])
        for old, new in itertools.pairwise(stretches):
            at, good, bad = columns[_place(own, width, noise, old, new)].tolist()
            # A series that keeps on moving has no lasting level, but it has left the old one for good.
            is_off = (level[old.end :] - old.level) * np.sign(new.level - old.level) >= margins[row]
            if has_left := len(new) < LASTING <= len(is_off) and bool(is_off.all()):
                at = int(columns[old.end])
            steps[row].append(ChangePoint(at, good, bad, old.level, new.level, len(new) >= LASTING or has_left))
    return steps


def _stretches(level: Floats, margin: float) -> list[_Stretch]:
    """Without spikes. Those that differ by less than the margin are joined, so a slow creep still adds up to a step."""
    starts = [0, *(np.flatnonzero(np.diff(level)) + 1).tolist(), len(level)]
    every = [_Stretch(start, end, float(level[start])) for start, end in itertools.pairwise(starts)]
    kept = [
        stretch
        for stretch in every
        if len(stretch) >= (LASTING if stretch.start else _FEWEST_BEFORE) or stretch.end == len(level)
    ]
    while len(kept) > 1:
        gap, index = min((abs(new.level - old.level), i) for i, (old, new) in enumerate(itertools.pairwise(kept)))
        if gap >= margin:
            break
        old, new = kept[index : index + 2]
        mean = (old.level * len(old) + new.level * len(new)) / (len(old) + len(new))
        kept[index : index + 2] = [_Stretch(old.start, new.end, mean)]
    return kept


def _place(values: Floats, widths: Floats, noise: levels.NoiseDensity, old: _Stretch, new: _Stretch) -> list[int]:
    """The likeliest first changed point, the last that surely has not changed, and the first that surely has."""
    start, end = old.end - len(old) // 2, new.start + len(new) // 2
    gain = noise.cost(((values[start:end] - [[old.level], [new.level]]) / widths[start:end])[:, None])[:, 0]
    costs = np.cumsum([0, *(gain[0] - gain[1])])
    chances = np.exp(costs.min() - costs)
    first, last = np.searchsorted(np.cumsum(chances) / chances.sum(), [(1 - _SURE) / 2, (1 + _SURE) / 2]) + start
    at = start + int(costs.argmin())
    return [at, min(first, at, old.end) - 1, max(last, at, new.start)]


def _crowds(steps: list[list[ChangePoint]]) -> list[int]:
    """The columns at which many series step at once."""
    counts, crowds = Counter(step.at for own in steps for step in own if step.is_lasting), list[int]()
    for at, _ in counts.most_common():
        is_many = counts[at - 1] + counts[at] + counts[at + 1] >= max(_CROWD * len(steps), 3)
        if is_many and all(abs(at - other) >= LASTING for other in crowds):
            crowds.append(at)
    return sorted(crowds)


def _steps_of_the_suite(common: common_noise.Common, crowds: list[int], margin: float) -> list[ChangePoint]:
    """The lasting steps in what the series have in common, which left each series along with the noise."""
    signals = np.vstack([common.shares.mean(axis=0, keepdims=True), common.factors])
    margins, eras = np.full(len(signals), margin / 2), np.searchsorted(crowds, range(signals.shape[1]), side="right")
    # At a crowd, part of the step may have passed for noise, so that the other series seem to step back.
    moved = np.flatnonzero((np.abs(np.diff(levels.fit(signals, eras=eras))) >= margin / 2).any(axis=0)) + 1
    kept = [ChangePoint(at, at - 1, at, 0, 0) for at in moved.tolist()]
    steps = _steps(signals, levels.fit(signals, strictness=_STRICT_FOR_SUITE), margins)
    for step in sorted(itertools.chain(*steps), key=lambda step: step.bad - step.good):
        if step.is_lasting and not any(_are_near(step, other) for other in kept):
            kept.append(step)
    return sorted(kept, key=lambda step: step.at)


def _without_echoes(steps: list[list[ChangePoint]], crowd: int, margins: Floats) -> list[list[ChangePoint]]:
    """A crowd's step leaks through the factors into other series, as a much smaller one."""
    half = np.median([step.size for own in steps for step in own if abs(step.at - crowd) <= 1]) / 2
    return [
        [step for step in own if abs(step.at - crowd) > _NEAR or step.size >= min(half, 2 * margin)]
        for own, margin in zip(steps, margins, strict=True)
    ]


def _are_near(step: ChangePoint, other: ChangePoint) -> bool:
    return abs(step.at - other.at) <= _NEAR or (step.good < other.bad and other.good < step.bad)


def _judged_again(
    values: Floats, steps: list[list[ChangePoint]], shared: list[ChangePoint], margins: Floats
) -> list[list[ChangePoint]]:
    """At the suite's steps, each series is judged with all its noise, and the place is the one that most give."""
    length = values.shape[1]
    steps = [[step for step in own if not any(_are_near(step, other) for other in shared)] for own in steps]
    paths = np.array([path(own, length) for own in steps])
    eras = np.searchsorted([step.at for step in shared], np.arange(length), side="right")
    fitted = levels.fit(values - paths, eras=eras)
    again = _steps(values - paths, fitted, margins)
    likes = [[min(shared, key=lambda like: abs(like.at - step.at)) for step in own] for own in again]
    votes = Counter((like, step.at) for pairs in map(zip, likes, again) for like, step in pairs)
    voted = {like: at for (like, at), _ in reversed(votes.most_common())}
    for row, own in enumerate(steps):
        columns = np.flatnonzero(~np.isnan(values[row]))
        for like, step in zip(likes[row], again[row], strict=True):
            ends = voted[like], min(like.good + 1, voted[like]), max(like.bad, voted[like])
            at, first, last = np.clip(np.searchsorted(columns, ends), 1, len(columns) - 1)
            if all(other.at != columns[at] for other in own):
                own.append(replace(step, at=int(columns[at]), good=int(columns[first - 1]), bad=int(columns[last])))
        own.sort(key=lambda step: step.at)
        level = again[row][0].before if again[row] else middle(fitted[row, None]).item()
        for index, step in enumerate(own):
            own[index] = replace(step, before=level, after=(level := level + step.after - step.before))
    return steps


def _with_newest(
    steps: list[list[ChangePoint]], view: Floats, in_view: list[list[ChangePoint]], margins: Floats
) -> list[list[ChangePoint]]:
    """Adds a step where the newest points of this view of a series are beyond what it has done before."""
    for row, own in enumerate(steps):
        columns = np.flatnonzero(~np.isnan(view[row]))
        if len(columns) <= LASTING or (own and not own[-1].is_lasting):
            continue
        moved = path(in_view[row], view.shape[1])[columns]
        rest, settled = view[row, columns] - moved, max(len(columns) - LASTING + 1, LASTING)
        level = middle(rest[None, :settled]).item()
        if abs(rest[-1] - level) < margins[row]:
            continue
        distances = np.abs(rest[None, :settled] - level)
        usual = middle(distances, 0.68).item() * _SUSPECT * (1 + LASTING / settled)
        limit = max(usual, 1.2 * middle(distances, 0.99).item(), margins[row])
        # In a short series, the step may lie among the points that set the level.
        is_off = (rest[min(settled, max(len(rest) - LASTING + 1, _FEWEST_BEFORE)) :] - level) * np.sign(
            rest[-1] - level
        ) > limit
        if count := int(np.cumprod(is_off[::-1]).sum()):
            at, good = columns[[-count, -count - 1]].tolist()
            before = own[-1].after if own else level
            own.append(ChangePoint(at, good, at, before, before + float(np.median(rest[-count:])) - level, False))
    return steps


def _agreed(steps: list[list[ChangePoint]], values: Floats) -> list[list[ChangePoint]]:
    """A step whose place is in doubt takes that of a crowd within its range."""
    counts = Counter(step.at for own in steps for step in own)
    crowded = [at for at, count in counts.most_common() if count >= 3 + 3 * counts.total() / values.shape[1]]
    for row, own in enumerate(steps):
        for index, step in enumerate(own):
            places = (at for at in crowded if step.good < at <= step.bad and not np.isnan(values[row, at]))
            own[index] = replace(step, at=next(places, step.at))
    return steps
