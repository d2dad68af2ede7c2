"""The base class of a driver's half in the builder."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, cast

from jitlap.bundle import held_out
from jitlap.bundle.given import UserTensors
from jitlap.worker.arrays import Array
from jitlap.worker.bundle import Bundle, Recipe
from jitlap.worker.driver import find_driver
from jitlap.worker.protocol import Announce
from jitlap.worker.sources import import_object
from jitlap.worker.workload import Workload

if TYPE_CHECKING:
    from jitlap.bundle.pytorch.reference import Modules


class Preparer:
    """Its hooks are called in this order. A method that a subclass adds is a request that its supervisor may make."""

    def __init__(self, announce: Announce) -> None:
        self.announce = announce

    def shaped(self, workload: Workload, recipe: Recipe) -> Workload:
        """May give the stages other inputs than those that a worker builds them with."""
        return workload

    def take_inputs(self, workload: Workload, given: UserTensors) -> tuple[Workload, UserTensors]:
        """May take some of the user's tensors for itself. Those that it returns replace the stages' inputs."""
        return workload, given

    def prepare(self, modules: Modules, bundle: Bundle) -> None:
        """Adds what a pass needs beyond the weights and the inputs, which are saved by now."""

    def add_held_out(self, modules: Modules, bundle: Bundle, attempt: held_out.Attempt) -> None:
        """Adds the second set of inputs, and eager's outputs for it."""
        held_out.add(bundle, attempt)

    def predictions(self, workload: Workload, bundle: Bundle) -> Array | None:
        """For a model that predicts tokens, its logits over a text. Asked before and after it is quantised."""
        return None

    def verify(self, workload: Workload, bundle: Bundle, outputs: Path) -> None:
        """Raises if the float model's outputs, in that folder, are not to be trusted."""


def preparer_for(driver: str, announce: Announce) -> Preparer:
    return cast("type[Preparer]", import_object(find_driver(driver).preparer))(announce)
