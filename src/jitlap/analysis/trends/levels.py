"""Fits flat stretches to many series at once, each under the density of its own noise. docs/changes.md has the method.

A series is a row of logarithms, with NaN where it has no point.
"""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
from scipy.ndimage import gaussian_filter1d

Floats = npt.NDArray[np.floating[Any]]
Ints = npt.NDArray[np.integer[Any]]

FINEST = 0.002
"""Noise counts as at least this, since no step that matters is near it."""

_PRICE = 9.0  # of a step, in nats, at 150 independent points
_PRICE_WHERE_KNOWN = 3.5
_LEVELS = 48
_REACH, _BINS_A_SCALE = 64, 3  # of the density's table, in units of the noise's finest scale
_BINS = 2 * _REACH * _BINS_A_SCALE + 1
_PRIOR_POINTS = 8
_ALIGNED = 100  # points on each side of a step
_CELLS_AT_ONCE = 200_000
_BANDWIDTH = 0.7  # in units of the finest scale
_LONGER_LAGS = 1.3  # allows for the dependence beyond the three lags that are measured


@dataclass(frozen=True)
class NoiseDensity:
    """For each series, minus the log density of a point's distance from its level."""

    scale: Floats
    table: Floats

    def cost(self, distances: Floats) -> Floats:
        """The series are on the last axis but one. NaN costs nothing."""
        return self.table.ravel()[_bins(distances, self.scale.astype(distances.dtype))]


def middle(values: Floats, share: float = 0.5) -> Floats:
    """Each row's quantile. NumPy's own loops over the rows in Python if there is a NaN."""
    ordered, counts = np.sort(values, axis=1), np.count_nonzero(~np.isnan(values), axis=1)
    place, rows = np.maximum(counts - 1, 0) * share, np.arange(len(values))
    quantiles: Floats = (ordered[rows, np.floor(place).astype(int)] + ordered[rows, np.ceil(place).astype(int)]) / 2
    return np.nan_to_num(quantiles)[:, None]


def differences(values: Floats) -> Floats:
    """Between near points. A step spoils only a few of them."""
    longest = np.maximum(np.count_nonzero(~np.isnan(values), axis=1) // 12, 1)[:, None]
    lagged = [np.where(lag <= longest, values[:, lag:] - values[:, :-lag], np.nan) for lag in (1, 2, 3, 4)]
    return np.hstack([*lagged, values[:, :1] * np.nan])


def fit(
    values: Floats, unrest: Floats | None = None, eras: Ints | None = None, rounds: int = 3, strictness: float = 1
) -> Floats:
    """The level at each point. `unrest` is how many times noisier than usual each column is.

    With `eras`, a number for each column, a level can change only where that does, and on less evidence.
    """
    order = np.argsort(np.isnan(values), axis=1, kind="stable")
    packed = np.take_along_axis(values, order, axis=1)
    widths = np.ones_like(packed) if unrest is None else unrest[order]
    counts = np.count_nonzero(~np.isnan(packed), axis=1)[:, None]
    prices = np.broadcast_to(strictness * _PRICE + np.log(np.maximum(counts, 1) / 150), packed.shape)
    if eras is not None:
        prices = np.where(np.diff(eras[order], prepend=0), _PRICE_WHERE_KNOWN, np.inf)
    levels, rows = np.empty_like(packed), max(1, _CELLS_AT_ONCE // packed.shape[1])
    for part in (slice(start, start + rows) for start in range(0, len(packed), rows)):
        fitted = _fit(packed[part], widths[part], prices[part], rounds)
        np.put_along_axis(levels[part], order[part], fitted, axis=1)
    return np.where(np.isnan(values), np.nan, levels)


def _fit(values: Floats, widths: Floats, prices: Floats, rounds: int) -> Floats:
    near = differences(values)
    noise, levels = noise_of(near / np.sqrt(2), near), values
    grid, dependence = _grid(values, noise.scale), np.ones_like(noise.scale)
    for turn in range(rounds):
        if turn:
            rest = values - _aligned(values, levels, noise.scale)
            # Centred on a point and not between two modes, since the grid has levels only where points are.
            half = np.count_nonzero(~np.isnan(rest), axis=1, keepdims=True) // 2
            rest = (rest - np.take_along_axis(np.sort(rest, axis=1), half, axis=1)) / widths
            noise, dependence = noise_of(rest), _dependence(rest)
        distances = values.T[:, :, None].astype(np.float32) - grid.astype(np.float32)
        distances /= widths.T[:, :, None].astype(np.float32)
        costs = noise.cost(distances)
        levels = np.take_along_axis(grid, _cheapest(costs, (prices * dependence).astype(np.float32)), axis=1)
        levels = _refined(values, levels, widths, noise)
    return levels


def noise_of(rest: Floats, near: Floats | None = None) -> NoiseDensity:
    """A kernel estimate, so that a pool of unlike runners can have several modes, with a heavy-tailed prior."""
    near = differences(rest) if near is None else near
    scale = np.maximum(middle(np.abs(near), 0.25) / 0.45, FINEST)  # a normal's deviation, as in Qn
    bins = _bins(rest, scale)
    counts = np.bincount(bins.ravel(), minlength=len(rest) * (_BINS + 1)).reshape(-1, _BINS + 1)[:, :-1].astype(float)
    total = counts.sum(axis=1, keepdims=True)
    width = _BANDWIDTH * _BINS_A_SCALE
    narrow, wide = (gaussian_filter1d(counts, times * width, mode="constant") for times in (1, 5))
    density = 0.9 * narrow + 0.1 * wide
    prior = (1 + np.linspace(-_REACH, _REACH, _BINS) ** 2 / 3) ** -2
    prior = prior / prior.sum() + 0.05 / _BINS
    table = -np.log((density + _PRIOR_POINTS * prior) / (total + _PRIOR_POINTS))
    return NoiseDensity(scale, np.pad(table, ((0, 0), (0, 1))).astype(np.float32))


def _bins(distances: Floats, scale: Floats) -> Ints:
    places = np.clip(distances * (_BINS_A_SCALE / scale) + (_BINS / 2), 0, _BINS - 1)
    np.fmin(places, _BINS, out=places)  # NaN gets a last bin of its own
    return places.astype(np.int32) + (np.arange(len(scale), dtype=np.int32) * (_BINS + 1))[:, None]


def _grid(values: Floats, scale: Floats) -> Floats:
    """Levels to choose from, spread evenly over where the points lie."""
    ordered = np.sort(values, axis=1)
    ordered = np.nan_to_num(np.fmax.accumulate(ordered, axis=1))
    along = np.cumsum(np.minimum(np.diff(ordered, axis=1, prepend=ordered[:, :1]), scale), axis=1)
    marks = along[:, -1:] * np.linspace(0, 1, _LEVELS)
    places = np.array([np.searchsorted(*pair) for pair in zip(along, marks, strict=True)])
    return np.take_along_axis(ordered, places, axis=1)


def _cheapest(costs: Floats, prices: Floats) -> Ints:
    """Viterbi's algorithm. `costs` is by point, series and level, and is overwritten."""
    count, rows = len(costs), np.arange(costs.shape[1])
    for at in range(1, count):
        costs[at] += np.minimum(costs[at - 1], costs[at - 1].min(axis=1, keepdims=True) + prices[:, at, None])
    best = costs.argmin(axis=2)
    path: Ints = best.copy()
    for at in range(count - 1, 0, -1):
        stays = costs[at - 1, rows, path[at]] <= costs[at - 1, rows, best[at - 1]] + prices[:, at]
        path[at - 1] = np.where(stays, path[at], best[at - 1])
    return path.T


def _refined(values: Floats, levels: Floats, widths: Floats, noise: NoiseDensity) -> Floats:
    """Moves each stretch off the grid, to where it fits best."""
    stretch = np.cumsum(np.diff(levels, axis=1, prepend=np.inf).ravel() != 0) - 1
    shifts = np.linspace(-1, 1, 11)
    totals = [
        np.bincount(stretch, noise.cost((values - levels - shift * noise.scale) / widths).ravel()) for shift in shifts
    ]
    moved: Floats = levels + shifts[np.argmin(totals, axis=0)][stretch].reshape(levels.shape) * noise.scale
    return moved


def _aligned(values: Floats, levels: Floats, scale: Floats) -> Floats:
    """With several modes, two stretches may have settled on different ones. Their commonest difference tells."""
    levels, counts = levels.copy(), np.count_nonzero(~np.isnan(values), axis=1)
    for row in np.flatnonzero(np.diff(levels).any(axis=1)):
        ends = [0, *(np.flatnonzero(np.diff(levels[row, : counts[row]])) + 1), counts[row]]
        long = [slice(*pair) for pair in itertools.pairwise(ends) if pair[1] - pair[0] >= _PRIOR_POINTS]
        for old, new in itertools.pairwise(long):
            gaps = np.sort(values[row, new][:_ALIGNED, None] - values[row, old][-_ALIGNED:], axis=None)
            tried = np.append(gaps[:: max(1, len(gaps) // 200)], levels[row, new.start] - levels[row, old.start])
            near = np.searchsorted(gaps, tried + scale[row]) - np.searchsorted(gaps, tried - scale[row])
            if abs(tried[near.argmax()] - tried[-1]) > 2 * scale[row, 0]:
                levels[row, new] = levels[row, old.start] + tried[near.argmax()]
    return levels


def _dependence(rest: Floats) -> Floats:
    """How many points are worth one independent point, since a machine's state outlasts a run."""
    centred = rest - middle(rest)
    limit = 2 * middle(np.abs(centred)) + FINEST
    centred = np.nan_to_num(np.clip(centred, -limit, limit))
    power = (centred**2).sum(axis=1) + FINEST**2
    lagged = sum((centred[:, lag:] * centred[:, :-lag]).sum(axis=1) for lag in (1, 2, 3))
    dependence: Floats = np.clip(1 + _LONGER_LAGS * 2 * lagged / power, 1, 6)
    return dependence[:, None]
