"""What the graphs of every route share: ops, the values between them, and pieces."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.bundle import Bundle, Recipe, Reference, StageSpec, output_path
from jitlap.worker.kernels import SMALL
from jitlap.worker.sources import user_frame

STAGE = "piece"


@dataclass(frozen=True)
class Op:
    name: str
    layer: str | None
    source: str | None  # FILE:LINE
    reads: list[str]
    writes: list[str]


@dataclass(frozen=True)
class Piece:
    """`inputs` are activations, and `weights` what no input moves. `is_start` if it runs just as in the whole graph."""

    ops: Sequence[int]
    inputs: dict[str, Array]
    weights: dict[str, Array]
    outputs: list[str]
    sizes: Mapping[int, int]
    is_start: bool


class Graph(ABC):
    """A subclass runs the whole graph once, and fills these in."""

    ops: list[Op]
    inputs: list[str]
    outputs: list[str]
    values: Mapping[str, Any]  # of the weights, the inputs and all that the ops write

    def __init__(self, precision: str) -> None:
        self.precision = precision

    @abstractmethod
    def write(self, piece: Piece, folder: Path) -> None:
        """Makes its bundle. Raises if the piece is no valid graph."""

    def follows_values(self, op: Op) -> bool:
        """False for an op that reads only shapes."""
        return True

    def piece(self, chosen: Sequence[int], sizes: Mapping[int, int], values: str) -> Piece:
        """Its outputs are what the rest of the graph reads, so whatever was fused can still be.

        Each axis whose length is in `sizes` is cut to the length given there. `values` names a way to simplify floats.
        """
        varying = set(self.inputs)
        for op in self.ops:
            if self.follows_values(op) and not varying.isdisjoint(op.reads):
                varying.update(op.writes)
        own, inside = [self.ops[index] for index in chosen], set(chosen)
        made, read = [name for op in own for name in op.writes], [name for op in own for name in op.reads]
        wanted = {*self.outputs, *(name for at, op in enumerate(self.ops) if at not in inside for name in op.reads)}
        unread = {name for op in own if {*read, *wanted}.isdisjoint(op.writes) for name in op.writes}
        taken = {name: _simplified(self.values[name], name in varying, sizes, values) for name in _without(read, made)}
        inputs = {name: array for name, array in taken.items() if name in varying}
        weights = {name: array for name, array in taken.items() if name not in varying}
        is_start = not (sizes or values) and inputs.keys() <= set(self.inputs)
        return Piece(chosen, inputs, weights, [name for name in made if name in wanted | unread], sizes, is_start)

    def bundle(
        self, piece: Piece, folder: Path, recipe: Recipe, plain: Sequence[Array], exact: Sequence[Array] | None
    ) -> Bundle:
        """With the inputs, and the outputs at the case's precision and in fp64. The caller adds the graph."""
        stage = StageSpec(STAGE, list(piece.inputs), piece.outputs)
        reference = Reference("the piece", self.precision if exact is None else "fp64", exact is not None, [STAGE])
        bundle = Bundle(folder, recipe, [stage], reference)
        for index, array in enumerate(piece.inputs.values()):
            arrays.save(bundle.input_path(stage, index), array)
        for kind, outputs in ({"reference": plain} if exact is None else {"reference": exact, "eager": plain}).items():
            for index, array in enumerate(outputs):
                arrays.save(output_path(folder / kind, 0, index), array)
        return bundle


def _without(names: Iterable[str], others: Iterable[str]) -> list[str]:
    left_out = set(others)
    return [name for name in dict.fromkeys(names) if name not in left_out]


def _simplified(value: Any, is_input: bool, sizes: Mapping[int, int], values: str) -> Array:
    """A small constant, such as an epsilon or a shape, keeps its values."""
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError("only tensors can cross a cut")
    array, is_float = arrays.tag(np.asarray(value)), arrays.is_float(arrays.tag(np.asarray(value)).dtype)
    is_data = is_input or array.size > SMALL
    if is_data or is_float:
        array = np.asarray(array[tuple(slice(sizes.get(length, length)) for length in array.shape)])
    if not (values and is_data and is_float and array.dtype.kind != "c"):
        return array
    wide = arrays.widen(array)
    largest = np.abs(wide[np.isfinite(wide)]).max(initial=0) or 1
    return arrays.narrow(np.round(4 * wide / largest) if values == "integers" else np.round(wide, 2), array.dtype)


def source_of(frames: list[tuple[str, int]]) -> str | None:
    return f"{os.path.basename(frame[0])}:{frame[1]}" if (frame := user_frame(frames)) else None
