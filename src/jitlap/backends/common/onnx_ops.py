"""The ops of an ONNX graph, as launches."""

from __future__ import annotations

import re
from pathlib import Path

from jitlap.backends.common import onnx_file
from jitlap.backends.common.onnx_file import Graph
from jitlap.worker.kernels import Flow, Launch, signature

_MOST_FUSED = 3


def imported(path: Path) -> tuple[str, list[Launch]]:
    graph = onnx_file.read(path)
    return "\n".join(graph.lines()), launches(graph, Layers(graph))


class Layers:
    """Finds the layer of an op that a compiler has named after one of the graph's ops or values."""

    def __init__(self, graph: Graph) -> None:
        self._ops = {name: op for op in graph.ops for name in (*op.outputs, op.name) if name}

    def of(self, kind: str, *names: str) -> str | None:
        """A convolution is often named after the activation that was fused into it."""
        for name in names:
            name = re.sub(r"_nchwc(_token_\d+)?$|(\.0)+$", "", name)
            while name and name not in self._ops:
                name = name.rpartition("/")[0]
            fused = [self._ops[name]] if name else []
            for _ in range(_MOST_FUSED if kind in ("Conv", "Convolution") else 0):
                fused += [self._ops[source] for op in fused for source in op.inputs if source in self._ops]
            if layer := name and next((op for op in fused if op.kind == "Conv"), fused[0]).layer:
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
        name, layer = (
            op.kind.removeprefix("com.microsoft."),
            layers.of(op.kind.rpartition(".")[2].removeprefix("Fused"), op.name, *op.outputs),
        )
        weights = " ".join(
            filter(None, (graph.constants[value].digest for value in op.inputs if value in graph.constants))
        )
        launch = Launch(name, "\n".join(lines), shapes=shapes, layer=layer, detail=weights, key=position)
        flow.add(launch, op.inputs, op.outputs)
        ports |= {name: f", result {index}" for index, name in enumerate(op.outputs) if index}
    return flow.returning(
        graph.outputs, "\n".join(graph.describe(value) + ports.get(value, "") for value in graph.outputs)
    )
