"""Runs a JAX function through XLA with optimisation off, and in fp64 by widening its StableHLO."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jitlap.backends.jax import native, versions
from jitlap.bundle import rounding
from jitlap.bundle.mlir_files.from_mlir import PLAIN_XLA
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.errors import Unsupported
from jitlap.worker.kernels import SMALL

_SINGLE = re.compile(r"(?<=[x<])f32(?=>)")
_CONSTANT = re.compile(r"\s*(%[\w.]+) = stablehlo\.constant (.*) : (tensor<[^ ]*f32>+)")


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
            text = self._jitted.lower(*traced).as_text()
            text = "\n".join(map(_widened, text.split("\n"))) if is_exact else text
            self._executables[is_exact] = versions.compile_module(jax.devices()[0], text.encode(), PLAIN_XLA)
        given = [arrays.widen(array) if is_exact and arrays.is_float(array.dtype) else array for array in inputs]
        with versions.enable_x64():
            outputs = self._executables[is_exact].execute([jax.device_put(arrays.untag(array)) for array in given])
        return {name: arrays.tag(np.asarray(own)) for name, own in zip(self._model.outputs, outputs, strict=True)}


def _widened(line: str) -> str:
    """A constant's bytes are those of fp32, so it is converted."""
    if not (constant := _CONSTANT.fullmatch(line)):
        return _SINGLE.sub("f64", line)
    name, values, kind = constant.groups()
    return (
        f"%single_{name[1:]} = stablehlo.constant {values} : {kind}\n"
        f"{name} = stablehlo.convert %single_{name[1:]} : ({kind}) -> {_SINGLE.sub('f64', kind)}"
    )
