"""The loops around a workload's stages. They use no framework, so one loop serves the reference and all compilers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from jitlap.worker.arrays import Array

PREFILL, DECODE, LOGITS, TOKEN, CACHE = "prefill", "decode", "logits", "token", "cache"
DENOISER, SCHEDULER, IMAGE = "denoiser", "scheduler", "image"
STEP, LOSS, WEIGHTS = "step", "loss", "weights"


class Stages(Protocol):
    """What a driver sees of a program."""

    @property
    def names(self) -> Sequence[str]: ...

    def call(self, name: str) -> None: ...

    def read(self, state: str) -> Array: ...

    def write(self, state: str, array: Array) -> None: ...


def call(stages: Stages) -> None:
    for name in stages.names:
        stages.call(name)


def steps(stages: Stages, steps: int) -> None:
    *once, repeated = stages.names
    for name in [*once, *[repeated] * steps]:
        stages.call(name)


def denoise(stages: Stages, steps: int) -> None:
    """The stages before the denoiser encode the prompt, and those after the scheduler make the image."""
    names = list(stages.names)
    first, last = names.index(DENOISER), names.index(SCHEDULER) + 1
    for name in [*names[:first], *names[first:last] * steps, *names[last:]]:
        stages.call(name)


def generate(stages: Stages, tokens: int, along: Sequence[Sequence[int]]) -> None:
    """Goes on from the tokens in `along` wherever the model chose others, so that its logits stay comparable."""
    for chosen, expected in zip(stream(stages, tokens), along, strict=True):
        if chosen.ravel().tolist() != expected:
            stages.write(TOKEN, np.array(expected, chosen.dtype).reshape(chosen.shape))


def stream(stages: Stages, tokens: int) -> Iterator[Array]:
    """Each token of a greedy generation, once it has reached the host. Nothing else leaves the device."""
    for name in [PREFILL, *[DECODE] * (tokens - 1)]:
        stages.call(name)
        yield stages.read(TOKEN)


DRIVERS: dict[str, Callable[..., None]] = {
    "call": call,
    "steps": steps,
    "denoise": denoise,
    "generate": generate,
}
