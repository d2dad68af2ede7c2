"""A first pass of a module, which shows all that a call gives: what it returns, and what it writes to."""

import random
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from jitlap.analysis.correctness.accuracy import distance, floor_of
from jitlap.backends.pytorch import torch_model
from jitlap.bundle.pytorch.reference import Modules
from jitlap.worker import arrays, views
from jitlap.worker.arrays import ArrayFile
from jitlap.worker.bundle import WRITTEN, Bundle, StageSpec, output_path
from jitlap.worker.errors import Failed, suggest
from jitlap.worker.workload import Workload


def discover(modules: Modules, bundle: Bundle, folder: Path) -> None:
    """Fills in each stage's outputs. What the calls return is saved in `folder`."""
    state = bundle.state_names
    calls, returned, written = list[str](), dict[str, list[str]](), {stage.name: set[str]() for stage in bundle.stages}

    def see(stage: StageSpec, result: Any, inputs: list[Any]) -> None:
        outputs = torch_model.outputs(result)
        if returned.setdefault(stage.name, names := [name for name, _ in outputs]) != names:
            raise Failed(f"stage {stage.name} returns other outputs from call to call. Return the same ones each time")
        if stage.name not in calls:
            stage.outputs[:] = names
            _check_state(bundle, stage, dict(outputs))
            bundle.warnings += [
                f"output {name} is not checked, because its type is {type(leaf).__name__}, not a tensor or a number"
                for name, leaf in torch_model.leaves(result)
                if name not in names
            ]
        for index, (name, tensor) in enumerate(zip(stage.inputs, inputs, strict=True)):
            if name in state or bundle.traits.brings_inputs:
                continue
            # A write through .data or NumPy leaves the version alone.
            if tensor._version or _differs(tensor, bundle.input(stage, index)):
                written[stage.name].add(name)
        for index, (name, tensor) in enumerate(outputs):
            if bundle.checks(len(calls), name):
                arrays.save(output_path(folder, len(calls), index), modules.download(tensor))
        calls.append(stage.name)

    modules.use(bundle.recipe.precision)
    before = {name: (weight, weight._version) for name, weight in torch_model.weights(modules.workload).items()}
    generators = _generators()
    modules.observe(bundle, bundle.recipe.precision, see)
    if _generators() != generators:
        why = "the model draws random numbers, so no output is the right one. Pass the noise in as an input"
        bundle.reference = replace(bundle.reference, unchecked=why)
    store = modules.bundle
    store.written = [name for name in store.weights if _is_written(modules, name, *before[name])]
    for stage in bundle.stages:
        own = torch_model.weights(Workload({"": modules.workload.stages[stage.name]})).values()
        stage.written_inputs[:] = [name for name in stage.inputs if name in written[stage.name]]
        stage.written_weights[:] = [
            name for name in store.written if any(modules.weight(name) is weight for weight in own)
        ]
    bundle.reference = replace(bundle.reference, calls=calls)


def declare(bundle: Bundle) -> None:
    """Makes outputs of what the stages write to."""
    for stage in bundle.stages:
        weights = [name.partition(".")[2] for name in stage.written_weights]
        stage.outputs.extend(WRITTEN + name for name in stage.written_inputs)
        stage.outputs.extend(WRITTEN + (f"self.{name}" if name in stage.inputs else name) for name in weights)
        if not stage.outputs:
            raise Failed(
                "the model returns nothing and writes to nothing, so there is nothing to check. Return its outputs"
            )
        bundle.unexportable = bundle.unexportable or _why_unexportable(bundle, stage)


def _why_unexportable(bundle: Bundle, stage: StageSpec) -> str | None:
    """A graph returns what the module writes, which serves as long as nothing else was to read it there."""
    calls = bundle.reference.calls
    carried = list(stage.written_inputs) if calls.count(stage.name) > 1 else []
    if len(calls) > 1:
        carried += stage.written_weights
    if carried:
        return f"the model writes to {carried[0]} for a later call, which an exported graph cannot. Make that state"
    for _, inside in views.storages(bundle, stage):
        for index, array in inside.items():
            others = (
                stage.inputs[at] for at, other in inside.items() if at != index and np.shares_memory(array, other)
            )
            if stage.inputs[index] in stage.written_inputs and (other := next(others, None)):
                return (
                    f"the model writes to {stage.inputs[index]} or {other}, which share memory. A graph's inputs do not"
                )
    return None


def _is_written(modules: Modules, name: str, was: torch.Tensor, version: int) -> bool:
    """Some layers, such as those under weight_norm, put an equal tensor in a weight's place on each call."""
    now, store = modules.weight(name), modules.bundle
    first = ArrayFile(store.weight_path(store.weights.index(name)))
    if now is was:
        return was._version != version or _differs(was, arrays.load(first.path))
    if not isinstance(now, torch.Tensor):
        return False
    rounding = floor_of(store.recipe.precision) if now.is_floating_point() else 0
    return distance(torch_model.to_numpy(now), first) > rounding


def _differs(tensor: torch.Tensor, array: arrays.Array) -> bool:
    return torch_model.to_numpy(tensor).tobytes() != array.tobytes()


def _generators() -> object:
    return torch.get_rng_state().numpy().tobytes(), np.random.get_state(legacy=False)["state"]["pos"], random.getstate()


def _check_state(bundle: Bundle, stage: StageSpec, outputs: dict[str, torch.Tensor]) -> None:
    for output, target in stage.state.items():
        if output not in outputs:
            raise Failed(f"stage {stage.name} has no output {output!r} to keep as state. {suggest(output, outputs)}")
        for reader in bundle.stages:
            if target in reader.inputs:
                shape = ArrayFile(bundle.input_path(reader, reader.inputs.index(target))).shape
                if shape != tuple(outputs[output].shape):
                    raise Failed(
                        f"output {output} of stage {stage.name} has shape {tuple(outputs[output].shape)}, but feeds "
                        f"input {target} of stage {reader.name}, which has {shape}. State must keep its shape"
                    )
