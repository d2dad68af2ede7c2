"""Trains a model for `steps` steps. Single steps are checked, and then the whole run is held against a `target`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from jitlap.worker.arrays import Array
from jitlap.worker.bundle import Bundle
from jitlap.worker.driver import Driver, Traits
from jitlap.worker.workload import Workload

STEP, LOSS, WEIGHTS = "step", "loss", "weights"

RESTARTS = (3, 6, 9)
"""The first checked calls start from the reference's state after this many steps. By the third, a JIT replays."""
CHECKED = (*RESTARTS, 10, 11)
"""The step of each checked call. The last ones go on from the compiler's own state, as training does."""


class Split(NamedTuple):
    images: Array
    labels: Array


class Dataset(NamedTuple):
    train: Split
    test: Split | None
    note: str


@dataclass(frozen=True, kw_only=True)
class TrainingWorkload(Workload):
    """One stage, whose inputs are a batch and then the state. Its module also has `predict(weights, images)`."""

    driver: str = "train"
    data: Callable[[], Dataset]  # which only the bundle's builder reads


class TrainDriver(Driver):
    program = "jitlap.drivers.train.program:TrainProgram"
    preparer = "jitlap.drivers.train.preparer:TrainPreparer"
    supervisor = "jitlap.drivers.train.supervisor:TrainSupervisor"
    workload = TrainingWorkload
    options = ("steps", "target")
    traits = Traits(
        takes_gradients=True,
        brings_inputs=True,
        keeps_fp32_inputs=True,
        needs_module=True,  # to test the trained weights
        allows_ties=False,  # its networks are smooth
        timed_calls=1,
    )

    def start_of(self, bundle: Bundle, call: int, output: str) -> Path | None:
        """A step moves a weight so little that, judged as a whole, even one that had not moved could pass."""
        return start_path(bundle, call, output) if is_weight(output) else None


def start_path(bundle: Bundle, call: int, name: str) -> Path:
    """The reference's state from which a checked call descends."""
    return bundle.tensors / "starts" / f"{min(call, len(RESTARTS) - 1)}-{name}.npy"


def data_path(bundle: Bundle, name: str) -> Path:
    return bundle.folder / "data" / f"{name}.npy"


def order_path(bundle: Bundle) -> Path:
    """The rows of the data that each step takes."""
    return bundle.tensors / "data" / "order.npy"


def is_weight(name: str) -> bool:
    return name.startswith(f"{WEIGHTS}.")


DRIVER = TrainDriver()
