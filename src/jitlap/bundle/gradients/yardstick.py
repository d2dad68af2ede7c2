"""Fits the usual check to gradients, which may jump with a rounding, or be nothing but rounding.

Where units cannot be taken off their kinks, pairs of steps run with opposite noise on the weights and the inputs, a few
roundings in size. Whatever does not cancel within a pair comes from units that a rounding can flip, and takes the place
of eager's error.
"""

import math
import shutil
import statistics
from dataclasses import replace
from pathlib import Path

import numpy as np

from jitlap.analysis.correctness import outputs
from jitlap.analysis.correctness.accuracy import ceiling_of, distance, floor_of
from jitlap.bundle.held_out import Attempt
from jitlap.bundle.quantised.flips import farthest
from jitlap.worker import arrays
from jitlap.worker.arrays import ArrayFile
from jitlap.worker.bundle import GRADIENT, Bundle
from jitlap.worker.precisions import F32, PRECISIONS

_LARGE = 1 << 22  # bytes of gradients. Such a model has so many units that a few pairs flip their share
_JUMP = 8  # times eager's error
_VANISHING = 1e-3  # of the other gradients' size


def jitter_of(precision: str) -> float:
    """The relative change of the weights that moves a unit about three times as far as rounding does."""
    element = PRECISIONS[precision].arithmetic
    return element.roundoff * (16 if element == F32 else 3)


def allow_for_flips(bundle: Bundle, attempt: Attempt) -> None:
    """Runs pairs of passes with opposite jitters. What does not cancel is the doing of units that a rounding can flip.

    Where that is far more than eager's own error, it takes its place as the yardstick.
    """
    eager, reference, scratch = (bundle.tensors / name for name in ("eager", "reference", "jittered"))
    if not bundle.reference.has_eager:
        shutil.copytree(reference, eager)
        bundle.reference = replace(bundle.reference, has_eager=True)
    names = [path.name for path in sorted(reference.iterdir()) if arrays.is_float(ArrayFile(path).dtype)]
    precision, size = bundle.recipe.precision, sum((reference / name).stat().st_size for name in names)
    errors = {name: distance(ArrayFile(eager / name), ArrayFile(reference / name)) for name in names}
    for seed in range(2 if size > _LARGE else 12):
        for sign in (1, -1):
            attempt(replace(bundle, jitter=(seed, sign * jitter_of(precision))), scratch / str(sign))
        for name in names:
            up, down, right, own = (
                arrays.load(place / name) for place in (scratch / "1", scratch / "-1", reference, eager)
            )
            if not up.shape == down.shape == right.shape:
                continue
            with np.errstate(invalid="ignore"):
                flipped = arrays.narrow(arrays.widen(up) + arrays.widen(down) - right, own.dtype)
            if max(_JUMP * errors[name], floor_of(precision)) < distance(flipped, right) < np.inf:
                arrays.save(eager / name, farthest(own, flipped, right))
    shutil.rmtree(scratch)


def offsets(bundle: Bundle) -> dict[str, float]:
    """The size against which to judge each gradient that cancels to nothing, as that of a bias before a norm does."""
    right, eager = (outputs.saved(bundle, bundle.tensors / name) for name in ("reference", "eager"))
    sizes = {slot: _size(files[0].path) for slot, files in right.items() if slot[1].startswith(f"{GRADIENT}.")}
    chosen = {}
    for (stage, name), size in sizes.items():
        layer = [own for slot, own in sizes.items() if slot[1].rpartition(".")[0] == name.rpartition(".")[0]]
        usual = max(statistics.median(sizes.values()), *layer)
        is_noise = not eager or distance(eager[stage, name][0], right[stage, name][0]) > ceiling_of("fp32") or not size
        if size < _VANISHING * usual and is_noise:
            chosen[name] = usual
    return chosen


def _size(path: Path) -> float:
    file = ArrayFile(path)
    squares = sum(float(np.square(np.abs(arrays.widen(chunk))).sum()) for chunk in arrays.chunks(file))
    return math.sqrt(squares / max(math.prod(file.shape), 1))
