"""JAX's devices, and how a stage's arguments lie on them."""

import os
from collections.abc import Sequence
from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jitlap.backends.common import gpu_drivers, sharding
from jitlap.worker.backend import Setup
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.devices import Device, absent
from jitlap.worker.errors import Unavailable

_AXIS = "shard"


def open_all(setup: Setup) -> list[Any]:
    if setup.kind == "cpu":
        jax.config.update("jax_platforms", "cpu")
        if setup.shard > 1:
            jax.config.update("jax_num_cpu_devices", setup.shard)
        return list(jax.devices()[: setup.shard])
    # Left alone, JAX takes most of the memory of every GPU that it sees.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.98")  # or it would stop at 75%
    jax.config.update(f"jax_{setup.kind}_visible_devices", ",".join(map(str, setup.indices)))
    jax.config.update("jax_platforms", f"{setup.kind},cpu")
    try:
        devices = list(jax.devices(setup.kind))
    except RuntimeError as error:
        gpu_drivers.find(setup, "JAX")
        extra = f"cuda{gpu_drivers.installed_cuda() or 13}" if setup.kind == "cuda" else "rocm7-local"
        raise Unavailable(f"JAX cannot use {setup.device}. Install jax[{extra}]: {error}") from error
    if len(devices) < setup.shard:
        raise absent(setup.device, setup.shard, setup.indices.start + len(devices), "JAX")
    return devices


def describe(setup: Setup, notes: list[str]) -> Device | None:
    if setup.kind != "cpu":
        return gpu_drivers.find(setup, "JAX").device
    return sharding.virtual(setup, notes) if setup.shard > 1 else None


class Layout:
    """Splits each matrix of weights along its first even axis. XLA's partitioner derives the rest from that."""

    def __init__(self, devices: Sequence[Any]) -> None:
        self._devices, self._mesh = devices, Mesh(devices, (_AXIS,))
        self._inputs = sharding.SplitInputs(len(devices))

    def of_weight(self, weight: Any) -> Any:
        return self._along(sharding.first_axis(weight.shape, len(self._devices)) if weight.ndim > 1 else None)

    def of_input(self, array: Any) -> Any:
        return self._along(self._inputs.axis(array))

    def arrange(self, bundle: Bundle, stage: StageSpec, weights: Sequence[Any], notes: list[str]) -> dict[str, Any]:
        """The stage's shardings, as arguments of `jax.jit`. State comes back whole, as it went in."""
        if len(self._devices) == 1:
            return {}
        if split := sum(weight.nbytes for weight in weights if not weight.is_fully_replicated):
            notes.append(sharding.weights_note(len(self._devices), split, sum(weight.nbytes for weight in weights)))
        elif bundle.weights and len(bundle.stages) > 1 and not weights:
            notes.append(f"{stage.name} has no weight to split, so each device does all of that stage")
        else:
            notes.append(self._inputs.add(bundle, stage))
        inputs = [self.of_input(bundle.input(stage, index)) for index in range(len(stage.inputs))]
        return {
            "in_shardings": (*(weight.sharding for weight in weights), *inputs),
            "out_shardings": tuple(self._along(None) if name in stage.state else None for name in stage.outputs),
        }

    def _along(self, axis: int | None) -> Any:
        if len(self._devices) == 1:
            return self._devices[0]
        return NamedSharding(self._mesh, PartitionSpec() if axis is None else PartitionSpec(*[None] * axis, _AXIS))
