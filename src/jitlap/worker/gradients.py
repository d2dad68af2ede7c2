"""What the training steps of every framework share."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from jitlap.worker.arrays import Array
from jitlap.worker.errors import Failed
from jitlap.worker.precisions import F16, PRECISIONS

PROJECTION = "projection."
"""Starts the name of an input on which an output is projected."""


def loss_scale(precision: str) -> int:
    """Keeps fp16 gradients from underflowing. A power of two changes nothing else."""
    return 256 if PRECISIONS[precision].arithmetic == F16 else 1


def roots_of(
    outputs: Mapping[str, Sequence[int]], trained: Sequence[str], scalars_suffice: bool = True
) -> tuple[list[str], dict[str, Array]]:
    """The outputs that the backward pass starts from, and their projections unless they are the model's own loss.

    `outputs` has the shape of each that has a gradient. A plain sum would have none through a softmax.
    """
    if not (outputs and trained):
        raise Failed(
            "no output of the model depends on a parameter, or on an input that asks for a gradient. "
            "Unfreeze some, and take no_grad or detach out of the model"
        )
    scalars = [name for name, shape in outputs.items() if not len(shape)]
    if "loss" in scalars or (scalars and scalars_suffice):
        return ["loss"] if "loss" in scalars else scalars, {}
    random = np.random.default_rng(0)
    return list(outputs), {
        PROJECTION + name: np.asarray(
            random.standard_normal(tuple(shape)) / math.sqrt(math.prod(shape) or 1), np.float32
        )
        for name, shape in outputs.items()
    }


def notes(inputs: Sequence[str]) -> list[str]:
    """For the result of a step that has these inputs."""
    said = ["dropout is off, so that the gradients can be checked"]
    if any(name.startswith(PROJECTION) for name in inputs):
        said.append("the model returns no loss, so its outputs are projected on seeded tensors")
    return said
