"""Runs a JAX function through XLA with optimisation off."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jitlap.backends.jax import native
from jitlap.bundle import rounding
from jitlap.bundle.mlir_files import plain_xla
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.errors import Unsupported
from jitlap.worker.kernels import SMALL


def prepare(precision: str, _: Path) -> Callable[[Any], "Evaluator"]:
    jax.config.update("jax_platforms", "cpu")
    return functools.partial(Evaluator, precision)


class Evaluator:
    doubt = None

    def __init__(self, precision: str, value: object) -> None:
        self._model = native.Model(value)
        self.inputs = {name: arrays.tag(np.asarray(jax.numpy.asarray(own))) for name, own in self._model.inputs.items()}
        self.weights = self._model.weights
        for name, weight in self.weights.items():
            if precision != "fp32" and weight.size > SMALL and rounding.cast(weight, precision).dtype != weight.dtype:
                raise Unsupported(f"the function closes over {name}, which cannot be cast to {precision}. Pass it in")
        self._jitted = jax.jit(self._model, keep_unused=True)
        self._executables: dict[bool, Any] = {}

    def run(self, inputs: Sequence[Array], is_exact: bool) -> dict[str, Array]:
        if is_exact not in self._executables:
            traced = [arrays.untag(rounding.cast(array, "fp32") if is_exact else array) for array in inputs]
            self._executables[is_exact] = plain_xla.compiled(self._jitted.lower(*traced).as_text(), is_exact)
        return dict(zip(self._model.outputs, self._executables[is_exact](inputs), strict=True))
