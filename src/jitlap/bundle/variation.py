"""Other values for an input that keep the structure it shows: its range, order, symmetry, padding and repeats."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jitlap.worker.arrays import Array, is_continuous, is_float, narrow, widen

_WIDEST_RANGE = 2**62  # beyond it, an integer is a sentinel such as "to the end"


@dataclass(frozen=True)
class Draw:
    """Draws with other numbers give other values."""

    random: np.random.Generator
    number: int = 1
    narrows: bool = False  # whether integers leave their extremes, so that a minimum or a maximum moves
    reorders: bool = False  # whether sorted values may lose their order


def candidates(array: Array, is_mask: bool, draw: Draw) -> Iterator[Array]:
    """The boldest first. Only running the model can tell whether one is valid."""
    values = widen(array) if is_float(array.dtype) else array
    for candidate in _candidates(values, is_mask, draw):
        if (other := narrow(candidate, array.dtype)).tobytes() != array.tobytes():
            yield other


def _candidates(values: Array, is_mask: bool, draw: Draw) -> Iterator[Array]:
    if values.dtype.kind == "c":
        yield from _continuous(values, 0, draw)
        return
    least, most = values.min(), values.max()
    is_whole = not is_continuous(values)
    if least == most and is_whole:
        if (
            values.dtype.kind == "f" and values.size > 1 and not is_mask
        ):  # such as torch.ones, which stands for any data
            yield values + draw.random.uniform(0, 0.3, values.shape) * (-least if least else 1)
        yield from _constant(values, is_mask, draw)
        if values.size == 1:  # if neither neighbour will do, it is a size or a count
            return
    elif ((values == least) | (values == most)).all() and (is_whole or values.size > 2):
        yield from _two_valued(values, draw)
    elif not draw.reorders and _is_sorted(values):
        yield from _sorted(values, is_whole, draw)
    may_be_labels = values.dtype.kind in "iu" or (values.dtype.kind == "f" and is_whole and not draw.narrows)
    if may_be_labels and least < most and np.isfinite(values).all() and not is_mask:
        yield from _labels(values, draw)
    if values.dtype.kind == "f" and not (is_mask and is_whole) and (finite := values[np.isfinite(values)]).size:
        centre = 0 if least == most else np.clip(0, finite.min(), finite.max())
        yield from _continuous(values, centre, draw)


def _constant(values: Array, is_mask: bool, draw: Draw) -> Iterator[Array]:
    """The end of each row changes, as padding would change it. A row of a mask never loses its last one."""
    value, length = values.flat[0], values.shape[-1] if values.ndim else 1
    is_flag = is_mask or values.dtype == bool
    if is_flag and length == 1 and (is_mask or values.ndim > 1):
        return
    step = draw.number if length == 1 else 1
    if is_flag:
        others = [float(not value)]
    else:
        others = [other for other in (float(value) - step, float(value) + step) if other >= 0 or value < 0]
        others = [] if abs(float(value)) > 2**52 else others[:: -1 if length == 1 and value == 1 else 1]
    for other in others:
        changed = values.reshape(-1, length).copy()
        changed[:, max(length - max(length // 4, 1) - draw.number + 1, min(length - 1, 1)) :] = np.array(other)
        yield changed.reshape(values.shape)


def _two_valued(values: Array, draw: Draw) -> Iterator[Array]:
    """A mask's edges move along its rows, except where that would leave a row with one value."""
    length = values.shape[-1]
    for step in (-draw.number, draw.number):
        moved = values[..., (np.arange(length) + step).clip(0, length - 1)]
        yield np.where((moved == moved[..., :1]).all(-1, keepdims=True), values, moved)
    yield np.roll(values, draw.number, 0)
    yield np.roll(values, draw.number, -1)


def _is_sorted(values: Array) -> bool:
    if not values.ndim or values.shape[-1] < 3 or not np.isfinite(values).all():
        return False
    before, after = values[..., :-1], values[..., 1:]
    return bool((before <= after).all() or (before >= after).all())


def _sorted(values: Array, is_whole: bool, draw: Draw) -> Iterator[Array]:
    """Such as offsets, positions, boundaries and times."""
    least, span = float(values.min()), float(values.max()) - float(values.min())
    if not is_whole:
        yield least + span * (0.05 + 0.9 * ((values - least) / span) ** (1 + 0.3 * draw.number))
    elif span < _WIDEST_RANGE:
        wide = values.astype(np.int64)
        gaps, inner = np.diff(wide)[..., 1:], wide.copy()
        inner[..., 1:-1] += np.sign(gaps) * np.minimum(np.abs(gaps) - 1, draw.number)
        if not (values.dtype.kind == "f" and (inner == wide).all()):  # evenly spaced floats: so that the gaps change
            yield inner
        elif draw.narrows:
            yield least + (values - least) / 2
        yield wide + draw.number
        yield np.maximum(wide - draw.number, min(least, 0))


def _labels(values: Array, draw: Draw) -> Iterator[Array]:
    """Each value becomes another in the same range, one to one, so that indices stay in bounds and stay distinct."""
    least, most = int(values.min()), int(values.max())
    if most - least < _WIDEST_RANGE and most < _WIDEST_RANGE:
        span = most - least + 1
        renamed = least + (values.astype(np.int64) - least + draw.random.integers(1, span)) % span
        if draw.narrows and span > 2:
            renamed = renamed.clip(least + 1, most if draw.reorders else most - 1)  # the first keeps a sum
        if least < 0 < most and values.all():  # it may be a divisor
            renamed = np.where(renamed == 0, most, renamed)
        yield _shuffled(renamed, draw)
    yield _shuffled(values, draw)
    yield np.roll(values, draw.number, -1)
    yield np.roll(values, draw.number, 0)
    yield np.where(values == most, most - 1, values)


def _continuous(values: Array, centre: float, draw: Draw) -> Iterator[Array]:
    """Values shrink towards `centre`, which keeps their signs and their range."""
    if values.ndim > 1 and values.shape[-1] == values.shape[-2] > 1:
        # Rows and columns are treated alike, so that a matrix stays symmetric, definite and as well conditioned.
        factors = draw.random.uniform(0.8, 1, values.shape[:-1])
        scaled = values * factors[..., :, None] * factors[..., None, :]
        if np.tril(values, -1).any() and np.triu(values, 1).any():
            order = draw.random.permutation(values.shape[-1])
            yield scaled[..., order, :][..., order]
        yield scaled
    factors = draw.random.uniform(0.7, 1, values.shape)
    yield centre + (_shuffled(values, draw) - centre) * factors
    yield centre + (values - centre) * factors
    yield values * (1 - 0.1 * draw.number)
    yield _shuffled(values, draw)


def _shuffled(values: Array, draw: Draw) -> Array:
    """Along each axis, so that what shares a row or a column still does."""
    for axis, size in enumerate(values.shape):
        values = values.take(draw.random.permutation(size), axis)
    return values
