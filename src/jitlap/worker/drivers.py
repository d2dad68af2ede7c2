"""The loops around a workload's stages. They use no framework, so one loop serves the reference and all compilers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol


class Stages(Protocol):
    """What a driver sees of a program."""

    @property
    def names(self) -> Sequence[str]: ...

    def call(self, name: str) -> None: ...


def call(stages: Stages) -> None:
    for name in stages.names:
        stages.call(name)


def steps(stages: Stages, steps: int) -> None:
    *once, repeated = stages.names
    for name in [*once, *[repeated] * steps]:
        stages.call(name)


DRIVERS: dict[str, Callable[..., None]] = {"call": call, "steps": steps}
