"""Recognises a quantised ONNX file, and cuts it into its layers."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from jitlap.bundle.quantised.onnx_ops import result_scale, rounds_its_input
from jitlap.worker.arrays import Array
from jitlap.worker.bundle import Quantised

_FORMS = {
    "dynamic": re.compile(r"DynamicQuantize|Integer"),
    "QOperator": re.compile(r"^Q[A-Z]"),
    "MatMulNBits": re.compile(r"NBits|Bnb4|BlockQuantized"),
    "QDQ": re.compile(r"^(Deq|Q)uantizeLinear"),
}
_DYNAMIC = ("DynamicQuantizeLinear", "DynamicQuantizeMatMul")
_BYTES = (onnx.TensorProto.INT8, onnx.TensorProto.UINT8)


def recognised(model: Any, nodes: Sequence[Any]) -> Quantised | None:
    """`nodes` are those of its subgraphs too."""
    form = next((name for name, kinds in _FORMS.items() if any(kinds.search(own.op_type) for own in nodes)), None)
    if form is None:
        return None
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    if form in ("dynamic", "QOperator") or any(
        own.op_type == "QuantizeLinear" and own.input[0] not in weights for own in nodes
    ):
        integers = (
            numpy_helper.to_array(own) for own in weights.values() if own.data_type in _BYTES and len(own.dims) > 1
        )
        spans = (int(own.max()) - int(own.min()) for own in integers if own.size)
        return Quantised("int8", form, rounds_activations=True, may_saturate=any(span > 128 for span in spans))
    bits = {own.i for node in nodes if "NBits" in node.op_type for own in node.attribute if own.name == "bits"}
    largest = max(
        (weights[own.input[0]] for own in nodes if own.op_type == "DequantizeLinear" and own.input[0] in weights),
        key=lambda own: math.prod(own.dims),
        default=None,
    )
    is_wide = 8 in bits if form == "MatMulNBits" else largest is None or largest.data_type in _BYTES
    return Quantised("w8" if is_wide else "w4", form, rounds_activations=any(map(rounds_its_input, nodes)))


def in_layers(model: Any, values: Mapping[str, Any]) -> tuple[Any, list[Array]]:
    """Cuts it at each rounding: what arrives there is one more output, and what follows reads one more input.

    `values` has every value of one run. Gives the values of the new inputs too.
    """
    layered, nodes, given = onnx.ModelProto(), [], list[Array]()
    layered.CopyFrom(model)
    graph, renamed = layered.graph, dict[str, str]()
    varying, ends = {own.name for own in graph.input}, {own.name for own in (*graph.input, *graph.output)}

    def cut(output: str, array: Array) -> str:
        kind, name = helper.np_dtype_to_tensor_dtype(array.dtype), f"cut.{len(given)}"
        graph.input.append(helper.make_tensor_value_info(name, kind, array.shape))
        graph.output.append(helper.make_tensor_value_info(output, kind, array.shape))
        given.append(array)
        return name

    for node in graph.node:
        nodes.append(node)
        if varying.isdisjoint(node.input) or node.op_type in ("Shape", "Size"):
            continue
        varying.update(node.output)
        source, result, scale = node.input[0], node.output[0], result_scale(node)
        if node.op_type in _DYNAMIC and source not in ends and source not in renamed:
            renamed[source] = cut(source, _far_from_flips(values[source]))
        node.input[:] = [renamed.get(name, name) for name in node.input]
        if scale and result not in ends and values[scale[0]].size == 1 and values[result].dtype.kind in "iu":
            step, zero = (values[name].reshape(()) if name else 0 for name in [*scale, ""][:2])
            node.output[0], real = f"{result}.own", ((values[result].astype(np.int64) - zero) * step).astype(step.dtype)  # type: ignore[union-attr]
            nodes.append(helper.make_node("DequantizeLinear", [node.output[0], *scale], [f"{result}.real"]))
            nodes.append(helper.make_node("QuantizeLinear", [cut(f"{result}.real", real), *scale], [result]))
    graph.ClearField("node")
    graph.node.extend(nodes)
    return layered, given


def _far_from_flips(values: Array) -> Array:
    """Halfway to what they round to. The extremes stay, since the scale follows from them."""
    least, most = values.min(initial=0), values.max(initial=0)
    step = (most - least) / 255 or 1
    moved = np.clip((values + np.rint(values / step) * step) / 2, least, most)
    return np.where((values == least) | (values == most), values, moved).astype(values.dtype)
