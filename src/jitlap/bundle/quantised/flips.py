"""The yardstick of a model that rounds its activations. docs/quantised.md has an outline.

The reference runs four more times, with each value moved by 0.002 of a step before it is rounded. The runs come in
pairs with opposite signs, so every rounding that can flip does. Each element's farthest result stands for eager's error
in the usual rule.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.bundle import Bundle

NEAR = 0.002
"""In steps. A compiler may round a value either way if it lies this near the middle between two integers."""

_PAIRS = 2


class Nudges:
    """Moves each value up or down by NEAR before it is rounded. Its twin with the other `sign` moves it the other way,
    so every rounding that can flip does so in one of the two."""

    def __init__(self, seed: int, sign: int) -> None:
        self._random, self._sign = np.random.default_rng(seed), sign

    def __call__(self, shape: Sequence[int]) -> Array:
        signs = 2 * self._random.integers(0, 2, tuple(shape), np.int8) - 1
        return np.asarray(signs * np.float32(self._sign * NEAR))


def nudges() -> Iterator[Nudges]:
    return (Nudges(seed, sign) for seed in range(_PAIRS) for sign in (1, -1))


def farthest(first: Array, second: Array, reference: Array) -> Array:
    """Each element from the one in which it is farther from the reference."""
    with np.errstate(invalid="ignore"):
        gaps = [np.abs(arrays.widen(values) - arrays.widen(reference)) for values in (first, second)]
    return np.where(gaps[1] > gaps[0], second, first)


def passes(bundle: Bundle) -> Iterator[tuple[Nudges, Path]]:
    """The caller saves a pass with each in its folder. `eager/` takes the farthest of those and of its own."""
    eager, reference, folder = (bundle.tensors / name for name in ("eager", "reference", "nudged"))
    if not bundle.reference.has_eager:
        shutil.copytree(reference, eager)
        bundle.reference = replace(bundle.reference, has_eager=True)
    for own in nudges():
        yield own, folder
        for name in os.listdir(folder):
            arrays.save(eager / name, farthest(*(arrays.load(place / name) for place in (eager, folder, reference))))
        shutil.rmtree(folder)
