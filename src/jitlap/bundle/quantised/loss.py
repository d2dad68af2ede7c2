"""What quantising cost a model."""

import math
from pathlib import Path

import numpy as np

from jitlap.analysis.correctness import outputs
from jitlap.analysis.correctness.accuracy import distance
from jitlap.record.metrics import KL_DIVERGENCE, QUANTISATION_LOSS, TOP_AGREEMENT
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.bundle import Bundle


def of_outputs(bundle: Bundle, floats: Path) -> dict[str, float]:
    """Holds the reference against the float model's pass in that folder. The loss is that of the worst output."""
    ours, theirs = (outputs.saved(bundle, folder) for folder in (bundle.folder / "reference", floats))
    slots = (slot for slot in ours if slot[1].partition(".")[0] not in bundle.traits.in_place)
    losses = [
        distance(_joined(ours[slot]), _joined(theirs[slot])) for slot in slots if arrays.is_float(ours[slot][0].dtype)
    ]
    return {QUANTISATION_LOSS: max(losses)} if losses and all(map(math.isfinite, losses)) else {}


def top_agreement(own: Array, other: Array) -> dict[str, float]:
    """Of two models' scores, with a row for each sample."""
    return {TOP_AGREEMENT: float(np.mean(own.argmax(-1) == other.argmax(-1)))}


def of_predictions(own: Array, other: Array) -> dict[str, float]:
    """Of the quantised and the float model's logits, with a row for each token of a text."""
    divergences = []
    for rows in zip(own, other, strict=True):
        ours, theirs = (row - np.logaddexp.reduce(row) for row in map(arrays.widen, rows))
        divergences.append(np.exp(theirs) @ (theirs - ours))
    return top_agreement(own, other) | {KL_DIVERGENCE: float(np.mean(divergences))}


def _joined(calls: list[arrays.ArrayFile]) -> Array:
    return np.concatenate([arrays.load(file.path).reshape(-1) for file in calls])
