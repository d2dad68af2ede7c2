"""Tensors on the host and on disk."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# NumPy has no bf16. A one-field record keeps the 16-bit words, and .npy files keep the field's name.
BFLOAT16 = np.dtype([("bfloat16", "<u2")])

_CHUNK = 1 << 18


def dtype_name(dtype: np.dtype[Any]) -> str:
    return "bfloat16" if dtype == BFLOAT16 else dtype.name


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype == BFLOAT16 or dtype.kind in "fc"


def widen(array: Array) -> Array:
    """The same values in double precision."""
    if array.dtype == BFLOAT16:
        array = (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def narrow(values: Array, dtype: np.dtype[Any]) -> Array:
    """The values rounded to `dtype`. Those that are too large for it become infinite."""
    with np.errstate(over="ignore", invalid="ignore"):
        if dtype != BFLOAT16:
            return np.asarray(values).astype(dtype)
        bits = np.asarray(values, np.float32).view(np.uint32)
        rounded = np.where(np.isnan(values), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    return rounded.astype(np.uint16).view(BFLOAT16)


def tag(array: Array) -> Array:
    """The array with bf16 as jitlap spells it."""
    return array.view(BFLOAT16) if array.dtype.name == "bfloat16" else array


def untag(array: Array) -> Array:
    """The array with bf16 as `ml_dtypes` spells it, for the compilers that use that package."""
    if array.dtype != BFLOAT16:
        return array
    import ml_dtypes

    viewed: Array = array.view(ml_dtypes.bfloat16)
    return viewed


def save(path: Path, array: Array) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, tag(np.asarray(array, order="C")), allow_pickle=False)


def load(path: Path) -> Array:
    array: Array = np.load(path, allow_pickle=False)
    return array


class ArrayFile:
    """A saved array that is read piece by piece, so that judging gigabytes of output takes megabytes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            np.lib.format.read_magic(file)
            self.shape, _, self.dtype = np.lib.format.read_array_header_1_0(file)
            self.offset = file.tell()


def stack(parts: list[ArrayFile], path: Path) -> ArrayFile:
    """Saves arrays of one shape and type along a new first axis."""
    header = {"descr": np.lib.format.dtype_to_descr(parts[0].dtype), "fortran_order": False}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header | {"shape": (len(parts), *parts[0].shape)})
        file.writelines(chunk.tobytes() for part in parts for chunk in chunks(part))
    return ArrayFile(path)


def chunks(values: Array | ArrayFile) -> Iterator[Array]:
    """The elements in row-major order, in pieces of one fixed length."""
    starts = range(0, math.prod(values.shape), _CHUNK)
    if isinstance(values, ArrayFile):
        with values.path.open("rb") as file:
            file.seek(values.offset)
            for _ in starts:
                yield np.fromfile(file, values.dtype, _CHUNK)
    else:
        flat = values.reshape(-1)
        for start in starts:
            yield flat[start : start + _CHUNK]


def is_continuous(array: Array) -> bool:
    """Whether its values are measurements, which may be scaled, and not counts or flags."""
    if not is_float(array.dtype):
        return False
    values = widen(array)
    return values.dtype.kind == "c" or bool((values[np.isfinite(values)] % 1).any())
