"""The weights that several ONNX graphs of a bundle share, so that a worker can hold one copy of them."""

import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jitlap.worker.arrays import Array
from jitlap.worker.precisions import SETTABLE

DATA = "weights.data"
DTYPES = {precision.weights.onnx: precision.weights.dtype for precision in SETTABLE}  # by TensorProto.DataType

_INDEX = "shared.json"


class Weight(NamedTuple):
    offset: int
    kind: int
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * DTYPES[self.kind].itemsize

    def read(self, graph: Path) -> Array:
        """Into memory that is aligned as compilers' own is."""
        memory = np.empty(self.size + 64, np.uint8)
        start = -memory.ctypes.data % 64
        with (graph.parent / DATA).open("rb") as file:
            file.seek(self.offset)
            file.readinto(memory[start : start + self.size].data)
        return memory[start : start + self.size].view(DTYPES[self.kind]).reshape(self.shape)


def write(folder: Path, shared: dict[str, dict[str, Weight]]) -> None:
    (folder / _INDEX).write_text(json.dumps(shared), "utf-8")


def shared(graph: Path) -> dict[str, Weight]:
    """By their names in this graph. A user's own file has none."""
    if not (index := graph.parent / _INDEX).exists():
        return {}
    own = json.loads(index.read_text("utf-8"))[graph.stem]
    return {name: Weight(offset, kind, tuple(shape)) for name, (offset, kind, shape) in own.items()}
