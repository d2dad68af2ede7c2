"""The ops of an ONNX graph, as launches."""

from __future__ import annotations

import re
from pathlib import Path

from jitlap.capture import onnx_file
from jitlap.capture.onnx_file import Graph
from jitlap.worker.kernels import Flow, Launch, signature


def imported(path: Path) -> tuple[str, list[Launch]]:
    graph = onnx_file.read(path)
    return "\n".join(graph.lines()), launches(graph, Layers(graph))


class Layers:
    """Finds the layer of an op that a compiler has named after one of the graph's ops or values."""

    def __init__(self, graph: Graph) -> None:
        self._known = {name: op.layer for op in graph.ops for name in (*op.outputs, op.name) if name}

    def of(self, *names: str) -> str | None:
        for name in names:
            name = re.sub(r"_nchwc(_token_\d+)?$|(\.0)+$", "", name)
            while name and name not in self._known:
                name = name.rpartition("/")[0]
            if layer := self._known.get(name):
                return layer
        return None


def launches(graph: Graph, layers: Layers) -> list[Launch]:
    """An op's key is its position."""
    flow = Flow()
    for index, name in enumerate(graph.inputs):
        flow.add(Launch(f"input {index}", kind="input", shapes=graph.describe(name)), [], [name])
    ports: dict[str, str] = {}
    for position, op in enumerate(graph.ops):
        results = [graph.describe(name) for name in op.outputs if name]
        lines = [
            op.kind,
            *(f"  in {graph.describe(name)}{ports.get(name, '')}" for name in op.inputs),
            *(f"  {key} = {value}" for key, value in op.attributes.items()),
            *(f"  out {result}" for result in results),
        ]
        # Reshapes and the like have small constants, which say nothing of the work.
        sized = [name for name in op.inputs if name and not getattr(graph.constants.get(name), "values", None)]
        shapes = signature((graph.types.get(name, "?") for name in sized), results)
        name, layer = op.kind.removeprefix("com.microsoft."), layers.of(op.name, *op.outputs)
        flow.add(Launch(name, "\n".join(lines), shapes=shapes, layer=layer, key=position), op.inputs, op.outputs)
        ports |= {name: f", result {index}" for index, name in enumerate(op.outputs) if index}
    used = (graph.constants[name] for op in graph.ops for name in op.inputs if name in graph.constants)
    return flow.with_weights(f"{constant.type} {constant.digest}" for constant in used if constant.digest)
