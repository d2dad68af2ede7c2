"""The requests of `reduce` that a builder answers."""

import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from jitlap.backends.common import stablehlo
from jitlap.bundle.cutting.graph import Graph
from jitlap.worker.arrays import Array
from jitlap.worker.bundle import TORCH, Bundle, StageSpec
from jitlap.worker.errors import Unsupported


class ListedOp(TypedDict):
    name: str
    layer: str | None
    source: str | None
    sources: list[int]  # the ops whose results it reads


class Cutter:
    def open(self, bundle: str, export: str, stage: str, call: int | None, held_out: bool) -> list[ListedOp]:
        """Runs one stage's graph on the inputs of that call. `export` is a kind of graph, with its variant if any."""
        contents, (kind, _, variant) = Bundle.read(Path(bundle)), export.partition("-")
        self._whole = contents = contents.on_held_out() if held_out else contents
        (spec,) = (own for own in contents.stages if own.name == stage)
        self._graph = graph = _graph(contents, spec, _inputs(contents, spec, call, kind), kind, variant)
        writers = {name: index for index, op in enumerate(graph.ops) for name in op.writes}
        return [
            ListedOp(
                name=op.name, layer=op.layer, source=op.source, sources=[writers[n] for n in op.reads if n in writers]
            )
            for op in graph.ops
        ]

    def cut(self, ops: list[int], sizes: list[tuple[int, int]], values: str, folder: str) -> list[list[int]] | None:
        """Writes a piece's bundle, and gives the shapes of its inputs and weights. None if it is no valid graph."""
        try:
            self._graph.write(piece := self._graph.piece(ops, dict(sizes), values), Path(folder))
        except Exception:
            traceback.print_exc()
            return None
        # Adapters choose some of their options by these, and a piece must be compiled as the whole was.
        bundle, whole = Bundle.read(Path(folder)), self._whole
        replace(bundle, is_cut_from_step=whole.is_for_training, shares_weights=whole.shares_weights).write()
        return [list(array.shape) for array in (*piece.inputs.values(), *piece.weights.values())]


def _graph(bundle: Bundle, stage: StageSpec, inputs: list[Array], kind: str, variant: str) -> Graph:
    """Each needs a framework of its own."""
    precision = bundle.recipe.precision
    if kind == "module":
        from jitlap.bundle.cutting.torch_graph import TorchGraph

        return TorchGraph(bundle, stage, inputs)
    if kind == "onnx":
        from jitlap.bundle.cutting.onnx_graph import OnnxGraph

        return OnnxGraph(bundle.graph_path(kind, stage), inputs, precision)
    if bundle.is_for_iree:
        raise Unsupported("the file has other dialects than StableHLO, which only IREE can read")
    from jitlap.bundle.cutting.stablehlo_graph import StablehloGraph

    if kind == "mlir":
        return StablehloGraph(bundle.graph_path(kind, stage).read_bytes(), inputs, 0, precision, kind)
    export = stablehlo.Export(bundle, variant, lambda weight: weight)
    weights, name = export.weights(stage), "-".join(filter(None, [kind, variant]))
    return StablehloGraph(export.bytecode(stage).read_bytes(), [*weights, *inputs], len(weights), precision, name)


def _inputs(bundle: Bundle, stage: StageSpec, call: int | None, kind: str) -> list[Array]:
    """As a graph takes them. Where a driver feeds a call, eager runs the driver to see what it gets."""
    flat = bundle.for_graph("stablehlo" if kind == "module" else kind)
    inputs = flat.inputs(flat.stages[bundle.stages.index(stage)])
    is_fed = bundle.state_names or bundle.traits.brings_inputs
    if call is None or not is_fed or bundle.framework != TORCH or bundle.recipe.file_kind:
        return inputs
    import torch

    from jitlap.backends.pytorch import torch_model
    from jitlap.bundle.pytorch.reference import Modules

    calls: list[list[Array]] = []

    def keep(_: StageSpec, __: Any, given: list[Any]) -> None:
        calls.append([torch_model.to_numpy(tensor).copy() for tensor in given] if len(calls) == call else [])

    with torch.no_grad():
        Modules(torch_model.rebuild(bundle), bundle).observe(bundle, bundle.recipe.precision, keep)
    return [*calls[call], *inputs[len(calls[call]) :]]
