"""Runs a JAX function through XLA with optimisation off."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jitlap.backends.jax import training_step
from jitlap.bundle import rounding
from jitlap.bundle.mlir_files import plain_xla
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.bundle import Recipe
from jitlap.worker.errors import Unsupported
from jitlap.worker.kernels import SMALL


def prepare(recipe: Recipe, _: Path) -> Callable[[Any], "Evaluator"]:
    jax.config.update("jax_platforms", "cpu")
    return functools.partial(Evaluator, recipe)


class Evaluator:
    doubt = None
    trained: Sequence[str] = ()

    def __init__(self, recipe: Recipe, value: object) -> None:
        self._model, precision = training_step.model_of(value, recipe), recipe.precision
        self._exact = training_step.model_of(value, replace(recipe, precision="fp32"))
        self.inputs = {name: arrays.tag(np.asarray(jax.numpy.asarray(own))) for name, own in self._model.inputs.items()}
        self.weights = self._model.weights
        for name, weight in self.weights.items():
            if precision != "fp32" and weight.size > SMALL and rounding.cast(weight, precision).dtype != weight.dtype:
                raise Unsupported(f"the function closes over {name}, which cannot be cast to {precision}. Pass it in")
        self._executables: dict[bool, Any] = {}

    def run(self, inputs: Sequence[Array], is_exact: bool) -> dict[str, Array]:
        model = self._exact if is_exact else self._model
        if is_exact not in self._executables:
            traced = [arrays.untag(rounding.cast(array, "fp32") if is_exact else array) for array in inputs]
            lowered = jax.jit(model, keep_unused=True).lower(*traced)
            self._executables[is_exact] = plain_xla.compiled(lowered.as_text(), is_exact)
        return dict(zip(model.outputs, self._executables[is_exact](inputs), strict=True))
