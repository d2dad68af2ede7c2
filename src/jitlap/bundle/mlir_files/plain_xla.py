"""Runs StableHLO text through XLA with optimisation off, as it is or widened to fp64."""

import re
from collections.abc import Callable, Sequence

import jax
import numpy as np

from jitlap.backends.jax import versions
from jitlap.bundle.mlir_files.from_mlir import PLAIN_XLA
from jitlap.worker import arrays
from jitlap.worker.arrays import Array

_NARROW = re.compile(r"(?<=[x<])(f32|b?f16)(?=>)")
_CONSTANT = re.compile(r"\s*(%[\w.]+) = stablehlo\.constant (.*) : (tensor<[^ ]*f(?:32|16)>+)")


def compiled(text: str, is_exact: bool) -> Callable[[Sequence[Array]], list[Array]]:
    """In fp64, LLVM still optimises, or a convolution would take minutes."""
    text = "\n".join(map(_widened, text.split("\n"))) if is_exact else text
    flags = {name: value for name, value in PLAIN_XLA.items() if not (is_exact and name.endswith("level"))}
    executable = versions.compile_module(jax.devices("cpu")[0], text.encode(), flags)

    def run(inputs: Sequence[Array]) -> list[Array]:
        given = [arrays.widen(array) if is_exact and arrays.is_float(array.dtype) else array for array in inputs]
        with versions.enable_x64():
            outputs = executable.execute([jax.device_put(arrays.untag(array)) for array in given])
        return [arrays.tag(np.asarray(output)) for output in outputs]

    return run


def _widened(line: str) -> str:
    """A constant's bytes are those of its own type, so it is converted."""
    if not (constant := _CONSTANT.fullmatch(line)):
        return _NARROW.sub("f64", line)
    name, values, kind = constant.groups()
    return (
        f"%narrow_{name[1:]} = stablehlo.constant {values} : {kind}\n"
        f"{name} = stablehlo.convert %narrow_{name[1:]} : ({kind}) -> {_NARROW.sub('f64', kind)}"
    )
