"""Notices an input that casting to the case's precision destroys."""

import numpy as np

from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.precisions import PRECISIONS

_MOST_OF_SPREAD = 0.1


def is_lossy(original: Array, rounded: Array) -> bool:
    if original.dtype == rounded.dtype or not arrays.is_float(original.dtype):
        return False
    return not np.array_equal(arrays.widen(original), arrays.widen(rounded), equal_nan=True)


def damage(original: Array, rounded: Array) -> float:
    """The RMS of the rounding errors over the spread of the values, so that an offset hides nothing."""
    before, after = arrays.widen(original), arrays.widen(rounded)
    before, after = before[np.isfinite(before)], after[np.isfinite(before)]
    if not before.size or not (spread := float(before.std())):
        return 0.0 if np.isfinite(after).all() else np.inf
    return float(np.sqrt(np.mean(np.abs(after - before) ** 2))) / spread


def is_destroyed(original: Array, rounded: Array) -> bool:
    """For when the model cannot be run on the original, which would tell for sure."""
    return is_lossy(original, rounded) and damage(original, rounded) > _MOST_OF_SPREAD


def complaint(name: str, original: Array, rounded: Array) -> str:
    kinds = f"from {arrays.dtype_name(original.dtype)} to {arrays.dtype_name(rounded.dtype)}"
    return f"casting input {name} {kinds} destroys it, so another problem is timed. Rescale it, or pass it as integers"


def cast(array: Array, precision: str) -> Array:
    """Real floating-point values in that precision's type, and others as they are."""
    name = PRECISIONS[precision].activations.name
    if not arrays.is_float(array.dtype) or array.dtype.kind == "c" or arrays.dtype_name(array.dtype) == name:
        return array
    return arrays.narrow(arrays.widen(array), arrays.BFLOAT16 if name == "bfloat16" else np.dtype(name))
