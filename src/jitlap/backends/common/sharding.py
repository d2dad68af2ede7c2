"""What to split over several devices: the weights, or in a model that has none to split, an input."""

import hashlib
from collections.abc import Sequence

from jitlap.worker.arrays import Array
from jitlap.worker.backend import Setup
from jitlap.worker.bundle import SPARES, Bundle, StageSpec
from jitlap.worker.devices import Device
from jitlap.worker.errors import Unsupported


def first_axis(shape: Sequence[int], count: int) -> int | None:
    """The first that splits evenly."""
    return next((axis for axis, length in enumerate(shape) if length and length % count == 0), None)


def virtual(setup: Setup, notes: list[str]) -> Device:
    notes.append(f"the {setup.shard} devices are virtual and share the CPU, so the times say nothing of scaling")
    return Device(f"{setup.shard} virtual CPU devices", is_emulated=True)


def weights_note(count: int, split_bytes: int, all_bytes: int) -> str:
    return f"{split_bytes / all_bytes:.0%} of the weights' bytes are split over {count} devices"


class SplitInputs:
    """Each stage's first input that splits evenly. It is known by content, since `upload` is told nothing else."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._axes: dict[tuple[int, ...], dict[bytes, int]] = {}

    def add(self, bundle: Bundle, stage: StageSpec) -> str:
        """Returns a note of what is split."""
        if bundle.traits.brings_inputs:  # its weights are state, and each step has new inputs
            raise Unsupported("training runs on one device. Remove shard")
        state = {name for other in bundle.stages for name in other.state.values()}
        for index, name in enumerate(stage.inputs):
            if name in state:  # it comes back whole
                continue
            if (axis := first_axis((array := bundle.input(stage, index)).shape, self._count)) is not None:
                for tensor in (array, *(other.input(stage, index) for other in _other_inputs(bundle))):
                    self._axes.setdefault(tensor.shape, {})[_digest(tensor)] = axis
                return f"the input {name} is split over {self._count} devices along axis {axis}"
        raise Unsupported(
            f"no weight or input splits evenly over {self._count} devices, so each would do all the work. "
            "Set shard to a divisor of the model's sizes"
        )

    def axis(self, array: Array) -> int | None:
        return self._axes[array.shape].get(_digest(array)) if array.shape in self._axes else None


def _other_inputs(bundle: Bundle) -> list[Bundle]:
    return [bundle.on_held_out(spare) for spare in range(SPARES + 1)] if bundle.held_out else []


def _digest(array: Array) -> bytes:
    return hashlib.sha256(array.tobytes()).digest()
