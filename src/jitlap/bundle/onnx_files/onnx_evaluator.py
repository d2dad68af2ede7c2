"""Runs an ONNX graph with `onnx.reference`, which shares no code with any compiler, and in fp64 if asked."""

import contextlib
import functools
import itertools
import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

from jitlap.analysis.correctness.vacuity import Lineage
from jitlap.bundle import selections
from jitlap.bundle.quantised import onnx_ops
from jitlap.bundle.quantised.flips import Nudges
from jitlap.bundle.selections import Selection
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.backend import Backend
from jitlap.worker.bundle import StageSpec

_HALVES = ("float16", "bfloat16")
_WORK = re.compile(r"MatMul|Gemm|Conv|Einsum|Attention|Pool|RNN|GRU|LSTM")
_SQUASHING = re.compile(r"Tanh|Sigmoid|^Softmax$|Softsign|Clip|Erf|Atan$")
_SHRINKING = re.compile(r"Reduce|Pool|Loss")
_ONLY_SHAPED_BY = re.compile(r"Shape|Size|EyeLike")
_REARRANGING = re.compile(r"Identity|Reshape|Squeeze|Unsqueeze|Flatten|Transpose|Slice|Gather|Expand|Tile")
# onnx.reference takes these element by element in Python, which would be hours for a real model.
_LOOPING = re.compile(r"Pool|Unpool|Resize|ConvTranspose|DeformConv|GridSample|RoiAlign|LRN|Col2Im|Scatter|ND$|STFT")
_LARGE = 50_000

Link = tuple[Selection, Array, bool]
"""A selection, the row of each element of a tensor, and whether that holds its values and not its indices."""


@dataclass
class Evaluated:
    outputs: list[Array] = field(default_factory=list)
    lineages: dict[str, Lineage] = field(default_factory=dict)
    links: dict[str, Link] = field(default_factory=dict)
    has_consequences: bool = False  # whether anything was computed from a tied choice
    has_halves: bool = False  # whether anything was to be rounded to half precision


class Evaluator:
    """Without `is_wide`, each node's result is rounded to its type, as eager PyTorch's would be."""

    def __init__(self, model: Any, is_wide: bool, nudges: Nudges | None = None) -> None:
        self._model, self._is_wide, self._nudges = model, is_wide, nudges
        self._narrow = {"float32", *_HALVES} if is_wide else set(_HALVES)
        run = self._run_node

        class Watched(ReferenceEvaluator):  # type: ignore[misc]
            """Also made for each subgraph and function."""

            def __init__(self, *arguments: Any, **named: Any) -> None:
                super().__init__(*arguments, **named)
                for node in self.rt_nodes_:
                    node.run = functools.partial(run, node.onnx_node, node.run)

        if any(onnx_ops.QUANTISED.search(node.op_type) for node in model.graph.node):
            self._evaluator = Watched(onnx_ops.as_qdq(model), new_ops=onnx_ops.new_ops())
        else:
            self._evaluator = Watched(model)

    def run(self, inputs: list[Array], order: int | None = None) -> Evaluated:
        """With an `order`, ties are broken in that one of `selections.ORDERS`."""
        outputs = [np.asarray(output) for output in self._evaluate(inputs, order)]
        for value, output in zip(self._model.graph.output, outputs, strict=True):
            dtype = np.dtype(helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))
            is_float = arrays.is_float(arrays.tag(np.empty(0, dtype)).dtype)
            with np.errstate(all="ignore"):
                self._seen.outputs.append(
                    arrays.tag(output.astype(np.float64 if self._is_wide and is_float else dtype))
                )
        return self._seen

    def every_value(self, inputs: list[Array]) -> tuple[dict[str, Any], Evaluated]:
        return self._evaluate(inputs, None, intermediate=True), self._seen

    def _evaluate(self, inputs: list[Array], order: int | None, intermediate: bool = False) -> Any:
        self._seen, self._order, self._work, self._depth = Evaluated(), order, itertools.count(), 0
        feed = dict(zip(self._evaluator.input_names, map(arrays.untag, inputs), strict=True))
        with np.errstate(all="ignore"):
            return self._evaluator.run(None, feed, intermediate=intermediate)

    def _run_node(self, node: Any, run: Callable[..., Any], *inputs: Any, **named: Any) -> Any:
        narrow = [value.dtype for value in inputs if self._is_narrow(value)] if "Bit" not in node.op_type else []
        wide = [value.astype(np.float64) if narrow and self._is_narrow(value) else value for value in inputs]
        if node.op_type == "CastLike":
            wide[1] = inputs[1]
        if self._nudges and wide:
            wide[0] = onnx_ops.nudged(node, wide, self._nudges)
        self._depth += 1
        try:
            outputs = list(self._compute(node, run, wide, named))
        finally:
            self._depth -= 1
        self._seen.has_halves |= any(
            self._is_narrow(value) and value.dtype.name in _HALVES for value in (*inputs, *outputs)
        )
        if node.op_type in ("Cast", "CastLike"):
            if self._is_wide and self._is_narrow(outputs[0]) and wide[0].dtype.kind in "fiub":
                outputs = [wide[0].astype(np.float64)]
        elif narrow and not self._is_wide:
            outputs = [
                value.astype(narrow[0]) if getattr(value, "dtype", None) == np.float64 else value for value in outputs
            ]
        if not self._depth:
            self._follow(node, run, wide, outputs)
        self._trace(node, wide, outputs)
        return outputs

    def _is_narrow(self, value: Any) -> bool:
        return isinstance(value, np.ndarray | np.generic) and value.dtype.name in self._narrow

    def _compute(self, node: Any, run: Callable[..., Any], inputs: list[Any], named: dict[str, Any]) -> Any:
        if node.op_type == "Erf":  # onnx.reference has it in fp32 only
            return [np.vectorize(math.erf, [inputs[0].dtype])(inputs[0])]
        if _LOOPING.search(node.op_type) and sum(np.size(value) for value in inputs) > _LARGE and not named:
            with contextlib.suppress(Exception):
                return _by_onnxruntime(node, inputs, self._model, np.float64)
            with contextlib.suppress(Exception):
                return _by_onnxruntime(node, inputs, self._model, np.float32)
        return run(*inputs, **named)

    def _trace(self, node: Any, inputs: list[Any], outputs: list[Any]) -> None:
        kind, known = node.op_type, self._seen.lineages
        if _ONLY_SHAPED_BY.fullmatch(kind):
            return
        own = Lineage(_length(kind, inputs, outputs), 1 << next(self._work) if _WORK.search(kind) else 0)
        inner = [value.name for attribute in node.attribute if attribute.HasField("g") for value in attribute.g.output]
        lineage = functools.reduce(operator.or_, (known.get(name, own) for name in (*node.input, *inner)), own)
        for name, output in zip(node.output, outputs, strict=False):
            is_float = isinstance(output, np.ndarray) and output.dtype.kind not in "iub"
            known[name] = replace(
                lineage, is_squashed=is_float and (lineage.is_squashed or bool(_SQUASHING.search(kind)))
            )

    def _follow(self, node: Any, run: Callable[..., Any], inputs: list[Any], outputs: list[Any]) -> None:
        """Keeps track of the indices that top-ks and argmaxes give. May change `outputs`."""
        kind, links = node.op_type, self._seen.links
        linked = [name for name in node.input if name in links]
        is_copy = _REARRANGING.fullmatch(kind) or (kind == "Cast" and outputs[0].dtype in (np.int32, np.int64))
        if is_copy and linked and linked == node.input[:1]:
            selection, rows, is_values = links[linked[0]]
            links[node.output[0]] = selection, rows if kind == "Cast" else run(rows, *inputs[1:])[0], is_values
        elif not _ONLY_SHAPED_BY.fullmatch(kind):
            self._seen.has_consequences |= any(links[name][0].has_ties for name in linked)
        if (
            kind not in ("TopK", "ArgMax", "ArgMin")
            or not outputs[-1].size
            or np.isnan(keys := arrays.tag(inputs[0]).astype(np.float64)).any()
        ):
            return
        given = {attribute.name: attribute.i for attribute in node.attribute}
        axis, indices = given.get("axis", -1 if kind == "TopK" else 0) % keys.ndim, outputs[-1]
        shape = (*keys.shape[:axis], indices.shape[axis] if kind == "TopK" else 1, *keys.shape[axis + 1 :])
        selection = Selection.along(axis, keys, indices.reshape(shape), not given.get("sorted", 1))
        if self._order is not None:
            outputs[-1] = selections.laid_out(selection.reordered(self._order), shape, axis).reshape(indices.shape)
            if selection.is_unordered:
                outputs[0] = np.take_along_axis(inputs[0], outputs[-1], axis)
        rows = selections.rows_of(shape, axis).reshape(indices.shape)
        links[node.output[-1]] = selection, rows, False
        if selection.is_unordered:
            links[node.output[0]] = selection, rows, True


class OnnxReference(Backend):
    """The evaluator as a backend, to run an export through its driver."""

    graph = "onnx"
    package = "onnx"

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        model = onnx.load(self.graph_path(stage), format="protobuf")
        evaluator = Evaluator(model, is_wide=True)
        return lambda *inputs: as_declared(model, evaluator.run(list(inputs)).outputs)

    def upload(self, array: Array) -> Any:
        return array

    def download(self, tensor: Any) -> Array:
        return np.asarray(tensor)


def as_declared(model: Any, outputs: list[Array]) -> list[Array]:
    kinds = (helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type) for value in model.graph.output)
    with np.errstate(all="ignore"):
        return [arrays.tag(arrays.untag(output).astype(kind)) for output, kind in zip(outputs, kinds, strict=True)]


def _length(kind: str, inputs: list[Any], outputs: list[Any]) -> int:
    """How many terms a node adds up for one element of its result."""
    shapes = [np.shape(value) for value in inputs if isinstance(value, np.ndarray)]
    if not (shapes and shapes[0] and isinstance(outputs[0], np.ndarray) and outputs[0].size):
        return 1
    if kind == "MatMul" or kind.endswith(("Softmax", "Normalization")):
        return int(shapes[0][-1])
    if kind == "Gemm":
        return int(math.prod(shapes[0]) // len(outputs[0]))
    if "Conv" in kind:
        return math.prod(shapes[1][1:])
    if kind in ("Einsum", "Attention", "CumSum", "CumProd"):
        return int(max(max(shape, default=1) for shape in shapes))
    return max(math.prod(shapes[0]) // int(outputs[0].size), 1) if _SHRINKING.search(kind) else 1


def _by_onnxruntime(node: Any, inputs: list[Any], model: Any, dtype: type) -> list[Array]:
    import onnxruntime

    feed = {name: value for name, value in zip(node.input, inputs, strict=True) if name}
    is_wide = inputs[0].dtype == np.float64
    feed = {name: np.asarray(value, dtype if value.dtype == np.float64 else None) for name, value in feed.items()}
    declared = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), None) for n, a in feed.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    graph = helper.make_graph([node], "node", declared, results)
    alone = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(alone.SerializeToString(), options, ["CPUExecutionProvider"])
    return [
        value.astype(np.float64) if is_wide and value.dtype == dtype else value for value in session.run(None, feed)
    ]
