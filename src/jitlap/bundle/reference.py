"""Runs the unexported module through its driver, and saves the outputs that compilers are judged against."""

import contextlib
import random
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from jitlap.analysis.accuracy import judge
from jitlap.backends import torch_model
from jitlap.backends.eager import Eager
from jitlap.bundle.fp64_mode import Fp64Mode, epsilons_of
from jitlap.worker import arrays
from jitlap.worker.arrays import Array, ArrayFile
from jitlap.worker.backend import Setup
from jitlap.worker.bundle import Bundle, StageSpec, output_path
from jitlap.worker.errors import Failed, suggest
from jitlap.worker.programs import program_for
from jitlap.worker.workload import Workload


@dataclass
class Pass:
    """What one pass of the driver showed."""

    calls: list[str] = field(default_factory=list)
    shapes: list[list[tuple[int, ...]]] = field(default_factory=list)
    reductions: list[list[int]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)  # the weights that the model changed
    unchecked: str | None = None


class Widened(Eager):
    """The eager backend on a workload that is already built, with its inputs cast to a wider type."""

    def __init__(self, workload: Workload, bundle: Bundle, precision: str) -> None:
        super().__init__(Setup("cpu", precision, torch.get_num_threads(), {}, bundle.folder))
        self.workload, self._dtype = workload, torch_model.DTYPES[bundle.input_precision(precision)]
        self.inputs: list[tuple[torch.Tensor, int]] = []

    def upload(self, array: Array) -> Any:
        tensor = torch_model.cast(super().upload(array), self._dtype)
        self.inputs.append((tensor, tensor._version))
        return tensor


def run(workload: Workload, bundle: Bundle, precision: str, folder: Path, like: Pass | None = None) -> Pass:
    """Saves one pass's outputs in `folder`. The first pass also fills in the names of each stage's outputs."""
    shutil.rmtree(folder, ignore_errors=True)
    torch_model.load_weights(workload, bundle, torch_model.DTYPES[precision])
    backend, seen = Widened(workload, bundle, precision), Pass()
    mode = Fp64Mode() if precision == "fp64" else None

    def save(stage: StageSpec, result: Any) -> None:
        outputs = torch_model.tensors(result)
        if not stage.outputs:
            stage.outputs.extend(name for name, _ in outputs)
            _check_outputs(bundle, stage, dict(outputs))
            seen.warnings += [
                f"output {name} is not checked, because its type is {type(leaf).__name__}, not a tensor"
                for name, leaf in torch_model.leaves(result)
                if not isinstance(leaf, torch.Tensor)
            ]
        if [name for name, _ in outputs] != stage.outputs:
            raise Failed(f"stage {stage.name} returns other outputs from call to call. Return the same ones each time")
        for index, (name, tensor) in enumerate(outputs):
            if bundle.checks(len(seen.calls), name):
                arrays.save(output_path(folder, len(seen.calls), index), backend.download(tensor))
        seen.calls.append(stage.name)
        seen.shapes.append([tuple(tensor.shape) for _, tensor in outputs])
        seen.reductions.append([mode.longest_reduction(tensor) if mode else 1 for _, tensor in outputs])

    generators = _generators()
    weights = {name: (weight, weight._version) for name, weight in torch_model.weights(workload).items()}
    with contextlib.ExitStack() as stack:
        if mode:
            stack.enter_context(mode)
            stack.enter_context(epsilons_of(torch_model.DTYPES[bundle.recipe.precision]))
        program_for(bundle, backend).observe(save)
    now = torch_model.weights(workload)
    seen.written = [
        name for name, (was, version) in weights.items() if was._version != version or now.get(name) is not was
    ]
    if like is not None and seen.shapes != like.shapes:
        raise Failed(f"its outputs have other shapes in {precision}")
    if _generators() != generators:
        seen.unchecked = "the model draws random numbers, so no output is the right one. Pass the noise in as an input"
    if any(tensor._version != version for tensor, version in backend.inputs) and not _has_state(bundle):
        seen.warnings.append("the model writes to its inputs, so later timed calls may see other values")
    return seen


def repeats(workload: Workload, bundle: Bundle, first: Pass) -> bool:
    """Whether a second pass in eager mode gives the outputs of the first."""
    folder, precision = bundle.folder / "again", bundle.recipe.precision
    alike = run(workload, bundle, precision, folder).shapes == first.shapes and not any(
        judge(ArrayFile(path), ArrayFile(bundle.folder / "eager" / path.name), None, precision).problem
        for path in folder.iterdir()
    )
    shutil.rmtree(folder)
    return alike


def adopt(outputs: Path, folder: Path) -> None:
    """Makes the outputs of an earlier pass the reference."""
    shutil.rmtree(folder, ignore_errors=True)
    outputs.rename(folder)


def _has_state(bundle: Bundle) -> bool:
    return any(stage.state for stage in bundle.stages)


def _generators() -> object:
    return torch.get_rng_state().numpy().tobytes(), np.random.get_state(legacy=False)["state"]["pos"], random.getstate()


def _check_outputs(bundle: Bundle, stage: StageSpec, outputs: dict[str, torch.Tensor]) -> None:
    if not outputs:
        raise Failed("the model returns no tensor, so there is nothing to check. Return its outputs from forward")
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
