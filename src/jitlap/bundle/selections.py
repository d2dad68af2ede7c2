"""Sorts, top-ks and argmaxes that a reference met, and what `analysis/correctness/ties.py` needs to know of them."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jitlap.analysis.correctness import ties
from jitlap.analysis.correctness.accuracy import floor_of
from jitlap.analysis.correctness.outputs import ties_path
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.bundle import Bundle
from jitlap.worker.precisions import PRECISIONS

ORDERS = 4
"""Ties are also broken by the lowest index, by the highest, and twice at random."""


@dataclass(frozen=True)
class Selection:
    """Each row chose some columns of `keys`."""

    keys: Array
    chosen: Array
    is_unordered: bool = False
    labels: Array | None = None  # the index that each column stands for, if not its own number

    @classmethod
    def along(cls, axis: int, keys: Array, indices: Array, is_unordered: bool = False) -> "Selection":
        """`indices` has the axis too, if only with a length of one."""
        keys, indices = np.moveaxis(arrays.widen(keys), axis, -1), np.moveaxis(indices, axis, -1)
        return cls(keys.reshape(-1, keys.shape[-1]), indices.reshape(-1, indices.shape[-1]), is_unordered)

    @property
    def has_ties(self) -> bool:
        return self.is_unordered or bool((self.reordered(0) != self.reordered(1)).any())

    def reordered(self, order: int) -> Array:
        """The choices with ties broken in one of the `ORDERS`."""
        count = self.keys.shape[1]
        columns = np.arange(count)[:: 1 - 2 * order] if order < 2 else np.random.default_rng(order).permutation(count)
        picked = np.take_along_axis(self.keys, self.chosen, 1)
        if self.is_unordered:
            picked = np.sort(picked, 1)[:, :: 1 if order % 2 else -1]
        ranking, chosen = columns[np.argsort(self.keys[:, columns], 1, kind="stable")], np.empty_like(self.chosen)
        for row, (keys, values) in enumerate(zip(self.keys, picked, strict=True)):
            # The Nth choice of a value takes the Nth column that has it.
            by_value = np.argsort(values, kind="stable")
            rising = values[by_value]
            nth = np.arange(len(values)) - np.searchsorted(rising, rising)
            chosen[row, by_value] = ranking[row, np.searchsorted(keys[ranking[row]], rising) + nth]
        return chosen


def rows_of(shape: tuple[int, ...], axis: int) -> Array:
    """The row that each element of a selection's result belongs to."""
    others = np.delete(shape, axis)
    return np.array(np.broadcast_to(np.expand_dims(np.arange(others.prod()).reshape(others), axis), shape))


def laid_out(chosen: Array, shape: tuple[int, ...], axis: int) -> Array:
    """Rows of choices in the shape of the op's own result."""
    return np.moveaxis(chosen.reshape(*np.delete(shape, axis), -1), -1, axis)


def save(bundle: Bundle, call: int, index: int, selection: Selection, rows: Array, is_values: bool = False) -> None:
    """For an output that holds a selection's indices, or its unsorted values, however they were rearranged."""
    stored = {"rows": rows}
    if not is_values:
        keys, precision = selection.keys, bundle.recipe.precision
        finite = keys[np.isfinite(keys)]
        # Keys that the case's precision cannot hold were computed, so a compiler's own differ by rounding.
        rounded = arrays.narrow(finite, PRECISIONS[precision].activations.dtype)
        is_exact = (arrays.widen(rounded) == finite).all() or not (finite % 1).any()
        size = np.median(np.abs(finite)) if finite.size else 0.0
        stored |= {"keys": keys, "slack": np.array(0 if is_exact else floor_of(precision)), "size": np.array(size)}
        stored |= {"is_unordered": np.array(selection.is_unordered)}
        if selection.labels is not None:
            stored["labels"] = selection.labels
    _write(ties_path(bundle, call, index), stored)


def save_consequences(bundle: Bundle, run: Callable[[int, Path], object]) -> None:
    """For the outputs that are computed from tied choices. `run` saves a pass in another order in a folder."""
    folders = [bundle.tensors / f"order-{order}" for order in range(ORDERS)]
    for order, folder in enumerate(folders):
        run(order, folder)
    for path in (bundle.tensors / "reference").iterdir():
        call, index = map(int, path.stem.split("-"))
        reference, others = arrays.load(path), [arrays.load(folder / path.name) for folder in folders]
        alike = np.array([other for other in others if other.shape == reference.shape])
        if not ties_path(bundle, call, index).exists() and len(alike) and ties.depends(alike, reference).any():
            _write(ties_path(bundle, call, index), {"orders": alike})
    for folder in folders:
        shutil.rmtree(folder)


def _write(path: Path, stored: dict[str, Array]) -> None:
    path.parent.mkdir(exist_ok=True)
    np.savez(path, **stored)  # type: ignore[arg-type]
