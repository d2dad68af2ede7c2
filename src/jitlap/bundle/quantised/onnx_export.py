"""Writes PyTorch's quantising ops as the QDQ graph that runtimes know."""

import math
from typing import Any

import ml_dtypes
import numpy as np
from onnxscript import ir, opset18
from onnxscript.ir.passes.common import RemoveUnusedNodesPass

from jitlap.backends.pytorch.quantised_ops import BY_CHANNEL, BY_GROUP
from jitlap.worker.arrays import Array


def _by_channel(
    integers: Any, scales: Any, zeros: Any, axis: int, quant_min: int, quant_max: int, dtype: int, out_dtype: int = -1
) -> Any:
    scales, zeros = opset18.Cast(scales, to=ir.DataType.FLOAT), None if zeros is None else opset18.Cast(zeros, to=dtype)
    return opset18.DequantizeLinear(integers, scales, zeros, axis=axis)


def _by_group(
    integers: Any,
    scales: Any,
    zeros: Any,
    quant_min: int,
    quant_max: int,
    dtype: int,
    group_size: int,
    output_dtype: int,
) -> Any:
    values = _by_channel(integers, scales, zeros, 1, quant_min, quant_max, dtype)
    values.producer().attributes.add(ir.AttrInt64("block_size", group_size))
    return values


TRANSLATIONS = {BY_CHANNEL: _by_channel, BY_GROUP: _by_group}


def with_plain_weights(model: Any) -> Any:
    """Runtimes fuse a dequantised weight only if it goes straight into its product, and 4 bits only in their type."""
    for node in [node for node in model.graph if node.op_type == "DequantizeLinear"]:
        if not all(value is None or value.const_value is not None for value in node.inputs):
            continue
        tensors = [value.const_value.numpy() for value in node.inputs if value is not None]
        (result,), is_grouped = node.outputs, "block_size" in node.attributes
        if is_grouped and all(own.min() >= -8 and own.max() < 8 for own in tensors[::2]):
            tensors[::2] = [own.astype(ml_dtypes.int4) for own in tensors[::2]]
        users = result.consumers()
        if is_transposed := tensors[0].ndim == 2 and all(map(_transposes, users)):
            tensors = [own.T for own in tensors]
            node.attributes.add(ir.AttrInt64("axis", 1 - node.attributes.get_int("axis", 1)))
            result.shape = ir.Shape(tensors[0].shape)
            for user in users:
                if user.op_type == "Gemm":
                    user.attributes.pop("transB")
                else:
                    user.outputs[0].replace_all_uses_with(result)
        for index, tensor in enumerate(tensors if is_grouped or is_transposed else ()):
            node.replace_input_with(index, _weight(model, f"{node.inputs[index].name}.{node.name}", tensor))
    for node in [node for node in model.graph if node.op_type in ("Conv", "Gemm", "Add")]:
        _give_integer_bias(model, node)
    return RemoveUnusedNodesPass()(model).model


def _weight(model: Any, name: str, array: Array) -> Any:
    model.graph.register_initializer(value := ir.val(name, const_value=ir.tensor(array.copy())))
    return value


def _give_integer_bias(model: Any, node: Any) -> None:
    """ONNX Runtime's integer kernels take no other. It is written so only if that leaves it as it is."""
    product, bias = node.inputs[0].producer() if node.op_type == "Add" else node, node.inputs[-1]
    if product is None or product.op_type not in ("Conv", "Gemm", "MatMul") or bias is None or bias.const_value is None:
        return
    sources = [value.producer() for value in product.inputs[:2]]
    if not all(own and own.op_type == "DequantizeLinear" and own.inputs[1].const_value is not None for own in sources):
        return
    steps, values = math.prod(own.inputs[1].const_value.numpy() for own in sources), bias.const_value.numpy()
    if np.shape(steps) == values.shape and np.allclose((integers := np.rint(values / steps)) * steps, values, 1e-6, 0):
        parts = {"integers": integers.astype(np.int32), "scales": steps, "zeros": np.zeros(values.shape, np.int32)}
        inputs = [_weight(model, f"{node.name}.bias.{name}", array) for name, array in parts.items()]
        node.prepend(real := ir.node("DequantizeLinear", inputs, {"axis": 0}))
        node.replace_input_with(len(node.inputs) - 1, real.outputs[0])


def _transposes(node: Any) -> bool:
    is_gemm = node.op_type == "Gemm" and node.attributes.get_int("transB", 0) and node.inputs[1].producer()
    return node.op_type == "Transpose" or bool(is_gemm and node.inputs[1].producer().op_type == "DequantizeLinear")
