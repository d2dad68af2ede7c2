"""What moves a whole suite from run to run, such as the runner that it landed on. docs/changes.md has the method."""

from dataclasses import dataclass

import numpy as np

from jitlap.analysis.trends.levels import FINEST, Floats, middle

SERIES_A_FACTOR = 6
"""With fewer, a factor would be mostly one series' own noise, or its own step."""

_MOST_FACTORS = 6
_FEWEST_SHARING = 2.5  # series, or a step in one of two twins would show in the other
_ABOVE_CHANCE = 1.3  # how far a factor stands above the largest that independent noise gives
_TO_DEVIATION = 1.48  # from a normal's median distance
_CAUCHY = 2.0


@dataclass(frozen=True)
class Common:
    shares: Floats  # of each series at each point
    factors: Floats  # each as it moves the series that it moves most
    unrest: Floats  # how many times noisier than usual each column still is


def find(rest: Floats) -> Common:
    """`rest` is what is left of each series without its known steps."""
    rest = rest - middle(rest)
    moves = np.diff(rest)
    spread = np.sqrt(_mean(np.minimum(moves**2, middle(moves**2, 0.95))) / 2) + FINEST
    common = Common(np.zeros_like(rest), rest[:0], np.ones(rest.shape[1]))
    for turn in range(3):
        own = np.diff(rest - common.shares)
        if turn:
            spread = middle(np.abs(own)) * _TO_DEVIATION / np.sqrt(2) + FINEST
        # From differences, since steps in unrelated series would look alike in the values themselves.
        limit = (4 if turn else 6) * spread
        loadings = _loadings(np.nan_to_num(np.diff(common.shares) + np.clip(own, -limit, limit)) / spread)
        if not loadings.size:
            break
        factors, unrest = _factors(loadings, rest / spread)
        largest = np.abs(loadings * spread).max(axis=0)[:, None]
        common = Common(loadings @ factors * spread, factors * largest, unrest / np.median(unrest))
    return common


def _mean(values: Floats) -> Floats:
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    means: Floats = (np.nansum(values, axis=1) / np.maximum(counts, 1))[:, None]
    return means


def _loadings(moves: Floats) -> Floats:
    """The principal directions that stand above the edge of Marchenko and Pastur's law."""
    is_wide = len(moves) <= moves.shape[1]
    squares, vectors = np.linalg.eigh(moves @ moves.T if is_wide else moves.T @ moves)
    sizes, vectors = np.sqrt(np.maximum(squares[::-1], 0)), vectors[:, ::-1]
    edge = max(np.median(sizes), 0.1 * np.sqrt(max(moves.shape))) * (1 + np.sqrt(min(moves.shape) / max(moves.shape)))
    count = min(np.count_nonzero(sizes > _ABOVE_CHANCE * edge), _MOST_FACTORS, min(moves.shape) // SERIES_A_FACTOR)
    directions = vectors[:, :count] if is_wide else moves @ vectors[:, :count] / sizes[:count]
    return directions[:, (directions**4).sum(axis=0) <= 1 / _FEWEST_SHARING]


def _factors(loadings: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """A robust regression in each column, so that the series which have just stepped hardly count."""
    count, weights = loadings.shape[1], (~np.isnan(scores)).astype(float)
    pairs = (loadings[:, :, None] * loadings[:, None, :]).reshape(len(loadings), -1)
    is_thin = weights.sum(axis=0) < SERIES_A_FACTOR * count / 2
    for _ in range(4):
        normal = (weights.T @ pairs).reshape(-1, count, count) + 1e-6 * np.eye(count)
        factors = np.linalg.solve(normal, ((weights * np.nan_to_num(scores)).T @ loadings)[..., None])[..., 0].T
        factors[:, is_thin] = 0
        left = scores - loadings @ factors
        unrest = np.maximum(middle(np.abs(left.T))[:, 0] * _TO_DEVIATION, 0.7)
        weights = np.nan_to_num(1 / (1 + (left / unrest / _CAUCHY) ** 2))
    return factors, unrest
