"""Saves all that a call gives: what it returns, and what it leaves in its inputs and weights."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from jitlap.worker import arrays
from jitlap.worker.arrays import Array, ArrayFile
from jitlap.worker.backend import Backend
from jitlap.worker.bundle import Bundle, StageSpec, output_path


class Saver:
    """An observer of a pass. `counts` is the number of outputs of each call, from the call `first` on."""

    def __init__(self, bundle: Bundle, backend: Backend, folder: Path, first: int = 0) -> None:
        self._bundle, self._backend, self._folder, self._first = bundle, backend, folder, first
        self.counts: list[int] = []

    def __call__(self, stage: StageSpec, result: Any, inputs: list[Any]) -> None:
        call, outputs = self._first + len(self.counts), all_outputs(self._backend, stage, result, inputs)
        self.counts.append(len(outputs))
        for index, (name, tensor) in enumerate(zip(stage.outputs, outputs, strict=False)):
            if self._bundle.checks(call, name):
                array = self._backend.download(tensor)
                arrays.save(output_path(self._folder, call, index), self._joined(array, call, index))

    def _joined(self, array: Array, call: int, index: int) -> Array:
        if self._bundle.splits_complex and array.shape[-1:] == (2,) and array.dtype.name in ("float32", "float64"):
            reference = ArrayFile(output_path(self._bundle.tensors / "reference", call, index))
            if reference.dtype.kind == "c":
                return np.ascontiguousarray(array).view(np.result_type(array, 1j))[..., 0]
        return array


def all_outputs(backend: Backend, stage: StageSpec, result: Any, inputs: list[Any]) -> list[Any]:
    """A graph returns them all. A module leaves some in place."""
    outputs = list(backend.unpack(result))
    if backend.graph == "module":
        outputs += [inputs[stage.inputs.index(name)] for name in stage.written_inputs]
        outputs += map(backend.weight, stage.written_weights)
    return outputs
