"""Pieces of an ONNX graph."""

import traceback
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from jitlap.analysis.correctness.vacuity import Lineage
from jitlap.backends.common import onnx_file
from jitlap.bundle import selections
from jitlap.bundle.cutting.graph import Graph, Op, Piece, source_of
from jitlap.bundle.onnx_files.onnx_evaluator import Evaluated, Evaluator
from jitlap.bundle.quantised import flips, onnx_files
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.bundle import Recipe, output_path
from jitlap.worker.sources import frames_in

_MOST_INLINE = 1 << 30  # protobuf ends at 2 GB

_Run = tuple[dict[str, Any], dict[str, Any] | None, Evaluated]
"""Every value at the graph's own precision and in fp64, and what was seen on the way."""


class OnnxGraph(Graph):
    def __init__(self, path: Path, inputs: list[Array], precision: str) -> None:
        super().__init__(precision)
        self._model = onnx.load(path, format="protobuf")
        graph = self._model.graph
        self._nodes = [node for node in graph.node if node.op_type != "Constant"]
        self.ops = [
            Op(
                node.op_type,
                onnx_file.layer_of(node),
                _source(node),
                list(_reads(node)),
                list(filter(None, node.output)),
            )
            for node in self._nodes
        ]
        self.inputs, self.outputs = ([value.name for value in values] for values in (graph.input, graph.output))
        self._has_reference = True
        try:
            self._whole = self._run(self._model, inputs)
        except Exception:  # it lacks one of the ops
            traceback.print_exc()
            self._has_reference = False
            self._whole = self._run(self._model, inputs)
        self.values = self._whole[0]

    def follows_values(self, op: Op) -> bool:
        return op.name not in ("Shape", "Size")

    def write(self, piece: Piece, folder: Path) -> None:
        model = self._cut(piece)
        plain, exact, seen = self._whole if piece.is_start else self._run(model, list(piece.inputs.values()))
        outputs = [arrays.tag(np.asarray(plain[name])) for name in piece.outputs]
        quantised = onnx_files.recognised(model, model.graph.node)
        model.graph.output.extend(map(_declared, piece.outputs, outputs))
        inner = {name for node in model.graph.node for name in node.output} - set(piece.outputs)
        for value in self._model.graph.value_info:  # without which some importers cannot tell a shape
            if value.name in inner and isinstance(plain[value.name], np.ndarray | np.generic):
                model.graph.value_info.append(_declared(value.name, plain[value.name]) if piece.sizes else value)
        wide = (
            None
            if exact is None
            else [_wide(exact[name], own) for name, own in zip(piece.outputs, outputs, strict=True)]
        )
        bundle = self.bundle(piece, folder, Recipe(None, "piece.onnx", precision=self.precision), outputs, wide)
        bundle.quantised = quantised
        for nudges, saved in flips.passes(bundle) if bundle.rule == "int8" and self._has_reference else ():
            for index, output in enumerate(Evaluator(model, False, nudges).run(list(piece.inputs.values())).outputs):
                arrays.save(output_path(saved, 0, index), output)
        reductions = [seen.lineages.get(name, Lineage()).reduction for name in piece.outputs]
        bundle.reference = replace(bundle.reference, reductions=[reductions])
        for index, name in enumerate(piece.outputs):
            if name in seen.links and outputs[index].size:
                selections.save(bundle, 0, index, *seen.links[name])
        (path := bundle.graph_path("onnx", bundle.stages[0])).parent.mkdir()
        is_large = sum(weight.nbytes for weight in piece.weights.values()) > _MOST_INLINE
        onnx.save(model, path, save_as_external_data=is_large, location="piece.data")
        bundle.write()

    def _cut(self, piece: Piece) -> Any:
        """With no outputs yet, and without the nodes' metadata, which holds the user's paths and code."""
        graph = helper.make_graph([self._nodes[index] for index in piece.ops], "piece", [], [])
        model = helper.make_model(graph, opset_imports=self._model.opset_import, ir_version=self._model.ir_version)
        model.functions.extend(self._model.functions)
        model.graph.input.extend(map(_declared, piece.inputs, piece.inputs.values()))
        for name, weight in piece.weights.items():
            model.graph.initializer.append(numpy_helper.from_array(arrays.untag(weight), name))
        for node in model.graph.node:
            node.ClearField("metadata_props")
            node.ClearField("doc_string")
        return model

    def _run(self, model: Any, inputs: list[Array]) -> _Run:
        if not self._has_reference:
            return _by_onnxruntime(model, inputs), None, Evaluated()
        plain, _ = Evaluator(model, is_wide=False).every_value(inputs)
        return (plain, *Evaluator(model, is_wide=True).every_value(inputs))


def _wide(exact: Any, plain: Array) -> Array:
    return arrays.widen(arrays.tag(np.asarray(exact))) if arrays.is_float(plain.dtype) else np.asarray(exact)


def _declared(name: str, array: Array) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(arrays.untag(array).dtype), array.shape)


def _source(node: Any) -> str | None:
    return source_of(frames_in("".join(own.value for own in node.metadata_props if own.key.endswith("stack_trace"))))


def _reads(node: Any) -> Iterator[str]:
    """With what its branches take from the graph around them."""
    yield from filter(None, node.input)
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {value.name for value in (*body.input, *body.initializer)}
        own |= {name for inner in body.node for name in inner.output}
        used = [*(name for inner in body.node for name in _reads(inner)), *(value.name for value in body.output)]
        yield from (name for name in used if name not in own)


def _by_onnxruntime(model: Any, inputs: list[Array]) -> dict[str, Any]:
    import onnxruntime

    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    names = [name for node in model.graph.node for name in node.output if name]
    exposed.graph.ClearField("output")
    exposed.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(exposed.SerializeToString(), options, ["CPUExecutionProvider"])
    feed: Mapping[str, Any] = {value.name: array for value, array in zip(model.graph.input, inputs, strict=True)}
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    return {**weights, **feed, **dict(zip(names, session.run(names, feed), strict=True))}
