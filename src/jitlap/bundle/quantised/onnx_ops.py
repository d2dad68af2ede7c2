"""The quantised ops that `onnx.reference` lacks, or has only in slow integer arithmetic."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference.op_run import OpRun
from onnx.reference.ops import load_op

from jitlap.bundle.quantised.flips import NEAR, Nudges
from jitlap.worker.arrays import Array

QUANTISED = re.compile(r"[Qq]uantize|^Q[A-Z]|Integer|NBits")

_ONE = "jitlap.one"
_UNARY = ("Sigmoid", "LeakyRelu", "GlobalAveragePool", "AveragePool", "Softmax")
_SPREAD = 0.3  # of a rounding's error, in steps


def result_scale(node: Any) -> list[str]:
    """The scale and the zero point to which a node rounds its result, if it does."""
    kind = node.op_type.removeprefix("QLinear")
    starts = {"QuantizeLinear": 1, "QGemm": 7} if kind == node.op_type else {"Concat": 0, "Where": 7}
    start = starts.get(kind, len(node.input) if kind == node.op_type else 3 if kind in _UNARY else 6)
    return list(node.input[start : start + 2]) if any(node.input[start : start + 1]) else []


def as_qdq(model: Any) -> Any:
    """A copy in which each fused quantised op is a float one, between the ops that dequantise and quantise."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.graph.ClearField("node")
    copy.graph.node.extend(part for node in model.graph.node for part in _Spelled(node).nodes())
    copy.graph.initializer.append(numpy_helper.from_array(np.array(1, np.float32), _ONE))
    return copy


class _Spelled:
    def __init__(self, node: Any) -> None:
        self._node, self._made = node, list[Any]()

    def nodes(self) -> Iterator[Any]:
        node = self._node
        attributes = {own.name: helper.get_attribute_value(own) for own in node.attribute}
        if attributes.pop("channels_last", 0) or (result := self._result(attributes)) is None:
            return iter([node])
        if scale := result_scale(node):
            result = self._add("QuantizeLinear", result, *scale)
        self._made[-1].output[0] = node.output[0]
        return iter(self._made)

    def _result(self, attributes: dict[str, Any]) -> str | None:
        kind, given, real = self._node.op_type, [*self._node.input, *[""] * 9], self._real
        if kind == "DynamicQuantizeMatMul":
            self._made.append(
                rounding := helper.make_node(
                    "DynamicQuantizeLinear", given[:1], [f"{self._node.output[0]}.{part}" for part in "qsz"]
                )
            )
            return self._biased(self._add("MatMul", real(*rounding.output), real(*given[1:4], axis=-1)), given[4])
        if kind == "MatMulIntegerToFloat":
            return self._biased(self._add("MatMul", real(*given[0:5:2]), real(*given[1:6:2], axis=-1)), given[6])
        if kind == "MatMulInteger":
            left, right = (
                self._add("Sub", real(own, _ONE), real(zero, _ONE)) if zero else real(own, _ONE)
                for own, zero in (given[0:3:2], given[1:4:2])
            )
            return self._add("Cast", self._add("MatMul", left, right), to=onnx.TensorProto.INT32)
        if kind in ("QLinearConv", "QGemm"):
            is_conv, bias = kind == "QLinearConv", given[8 if kind == "QLinearConv" else 6]
            operands = [real(*given[:3]), real(*given[3:6], axis=0 if is_conv or attributes.get("transB") else 1)]
            operands += [real(bias, self._add("Mul", given[1], given[4]), axis=-1)] if bias else []
            beta = {} if is_conv else {"beta": attributes.get("alpha", 1.0)}
            return self._add("Conv" if is_conv else "Gemm", *operands, **attributes, **beta)
        attributes.pop("opset", None)
        count = len(self._node.input)
        starts = {"Concat": range(2, count, 3), "Where": (1, 4)} | dict.fromkeys(_UNARY, (0,))
        starts |= dict.fromkeys(("MatMul", "Add", "Mul"), (0, 3))
        if not kind.startswith("QLinear") or (kind := kind.removeprefix("QLinear")) not in starts:
            return None
        operands = [real(*given[start : start + 3], axis=-1) for start in starts[kind]]
        return self._add(kind, *given[: kind == "Where"], *operands, **attributes)

    def _real(self, *given: str, axis: int = 1) -> str:
        return self._add("DequantizeLinear", *filter(None, given), axis=axis)

    def _biased(self, value: str, bias: str) -> str:
        return self._add("Add", value, bias) if bias else value

    def _add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        self._made.append(
            helper.make_node(kind, inputs, [name := f"{self._node.output[0]}.{len(self._made)}"], **attributes)
        )
        return name


class MatMulNBits(OpRun):
    op_domain = "com.microsoft"

    def _run(
        self,
        left: Array,
        packed: Array,
        scales: Array,
        zeros: Any = None,
        order: Any = None,
        bias: Any = None,
        **given: int,
    ) -> Any:
        if order is not None:
            raise NotImplementedError("MatMulNBits with g_idx")
        bits, rows, size = given.get("bits", 4), given["N"], given["block_size"]
        integers, scales = _unpacked(packed, bits, rows).reshape(rows, -1, size), scales.reshape(rows, -1, 1)
        if zeros is None:
            zeros = 1 << bits - 1
        else:
            zeros = (_unpacked(zeros, bits, rows) if zeros.dtype == np.uint8 else zeros.reshape(rows, -1))[
                :, : scales.shape[1], None
            ]
        weight = ((integers.astype(left.dtype) - zeros) * scales).reshape(rows, -1)[:, : given["K"]]
        return (left @ weight.T + (0 if bias is None else bias),)


def _unpacked(packed: Array, bits: int, rows: int) -> Array:
    """The low bits come first."""
    return (packed.reshape(rows, -1, 1) >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1).reshape(rows, -1)


def new_ops() -> list[type]:
    """The newest QuantizeLinear and DequantizeLinear serve every opset, and ONNX Runtime's own domain."""
    kinds = ("QuantizeLinear", "DequantizeLinear")
    return [
        MatMulNBits,
        *(
            type(kind, (load_op("", kind),), {"op_domain": domain})
            for kind in kinds
            for domain in ("", "com.microsoft")
        ),
    ]


def rounds_its_input(node: Any) -> bool:
    """At that accuracy level, a runtime may take the activations to 8 bits."""
    return node.op_type == "MatMulNBits" and any(own.name == "accuracy_level" and own.i == 4 for own in node.attribute)


def nudged(node: Any, inputs: list[Any], nudges: Nudges) -> Any:
    """The node's first input."""
    values = inputs[0]
    if node.op_type == "QuantizeLinear":
        step = np.max(inputs[1])
    elif node.op_type == "DynamicQuantizeLinear":
        step = (values.max(initial=0) - values.min(initial=0)) / 255
    elif rounds_its_input(node):
        step = np.abs(values).max(-1, keepdims=True) / 127 * _SPREAD / NEAR
    else:
        return values
    return values + step * nudges(values.shape)
