"""Reads NumPy arrays from a pickled dict without importing or calling anything that the pickle names."""

from __future__ import annotations

import io
import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from jitlap.worker.arrays import Array

_OF_ARRAYS = ("_reconstruct", "_frombuffer", "ndarray", "dtype")


class _Call:
    """Stands in for one of NumPy's functions, and only keeps what it is given."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _OF_ARRAYS:
            return _Call
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 writes bytes
            return lambda text, _: str.encode(text, "latin-1")
        raise ValueError(f"it asks to run {module}.{name}, and only arrays and lists are read")


def arrays(content: bytes, keys: Sequence[str]) -> dict[str, Array]:
    """Raises ValueError."""
    try:
        entries = {_text(key): value for key, value in _Unpickler(io.BytesIO(content), encoding="bytes").load().items()}
        return {key: _array(entries[key]) for key in keys}
    except KeyError as error:
        raise ValueError(f"it has no entry {error}") from None
    except (pickle.UnpicklingError, AttributeError, TypeError, IndexError, OverflowError, MemoryError) as error:
        raise ValueError(f"it is not a pickled dict of arrays ({error})") from None


def _array(value: Any) -> Array:
    if not isinstance(value, _Call):
        return np.fromiter(value, np.int64)
    if value.state is None:
        content, dtype, shape, order = value.arguments
    else:
        *_, shape, dtype, is_fortran, content = value.state
        order = "F" if is_fortran else "C"
    return np.frombuffer(content, _text(dtype.state[1]) + _text(dtype.arguments[0])).reshape(shape, order=order)


def _text(key: object) -> str:
    return key.decode("latin-1") if isinstance(key, bytes) else str(key)
