"""Runs a tinygrad model on the CPU, with no JIT and no optimisation of its kernels."""

import contextlib
import functools
import importlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from jitlap.backends.tinygrad import training_step, versions
from jitlap.backends.tinygrad.adapter import Tinygrad
from jitlap.bundle import rounding
from jitlap.worker.arrays import Array
from jitlap.worker.backend import Setup
from jitlap.worker.bundle import Recipe

# Its pool of compiling processes would import whichever tinygrad is on the path.
_PLAIN = {"DEV": "CPU", "NOOPT": "1", "BEAM": "0", "JITBEAM": "0", "WINO": "0", "PARALLEL": "0"}


def prepare(recipe: Recipe, scratch: Path) -> Callable[[Any], "Evaluator"]:
    """Comes before the user's file is imported, since tinygrad reads its settings as it is imported."""
    os.environ.update(_PLAIN)
    return functools.partial(Evaluator, Tinygrad(Setup("cpu", recipe.precision, 1, {}, scratch)), recipe)


class Evaluator:
    def __init__(self, backend: Tinygrad, recipe: Recipe, value: object) -> None:
        self._backend, self._tiny = backend, importlib.import_module("tinygrad")
        self._model, self._trains = training_step.model_of(self._tiny, value, recipe), recipe.trains
        self.trained: Sequence[str] = getattr(self._model, "trained", ())
        precision = "fp32" if recipe.trains else recipe.precision
        self.weights = {name: rounding.cast(self._read(own), precision) for name, own in self._model.weights.items()}
        # After the weights, whose lazy random numbers would otherwise hang on the inputs' sizes.
        self.inputs = {name: self._read(tensor) for name, tensor in self._model.inputs.items()}
        self.doubt: str | None = None
        self._has_weights = False

    def run(self, inputs: Sequence[Array], is_exact: bool) -> dict[str, Array]:
        """At the case's precision, it goes on from what the last call left in the weights, as a worker does."""

        def upload(array: Array) -> Any:
            return self._backend.written(rounding.cast(array, "fp64") if is_exact else array)

        if is_exact or self._trains or not self._has_weights:
            for name, weight in self._model.weights.items():
                weight.replace(upload(self.weights[name]))
        self._has_weights, tensors = not is_exact, list(map(upload, inputs))
        with contextlib.ExitStack() as patches:
            if is_exact:
                patches.enter_context(versions.default_float(self._tiny, self._tiny.dtypes.float64))
                patches.enter_context(mock.patch.object(self._tiny.Tensor, "float", self._tiny.Tensor.double))
            outputs = {name: self._read(tensor) for name, tensor in self._model(*tensors).items()}
        if not is_exact:
            before = {**self.weights, **dict(zip(self.inputs, inputs, strict=True))}
            after = {**self._model.weights, **dict(zip(self.inputs, tensors, strict=True))}
            if written := [name for name in before if before[name].tobytes() != self._read(after[name]).tobytes()]:
                self.doubt = f"the model writes to {written[0]}, and that is not checked. Return the new value instead"
        return outputs

    def _read(self, tensor: Any) -> Array:
        return self._backend.download(tensor).copy()
