"""Which of an ONNX graph's weights tinygrad splits, and along which axis.

tinygrad has no partitioner: a split follows the ops, and fails at a reshape or a slice that crosses it. So a weight is
split along the axis that its product sums over, which gives a whole result. One whose result only passes through
elementwise ops into the next product, as in an MLP, is split along its outputs, and the two products share one sum.
"""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

from jitlap.backends.common.onnx_file import Graph, Op

_ELEMENTWISE = ("Add", "Sub", "Mul", "Div", "Pow", "Relu", "Gelu", "Erf", "Sigmoid", "Tanh", "Cast")


class _Axes(NamedTuple):
    summed: int
    outputs: int | None


def weight_axes(graph: Graph, count: int) -> dict[str, int]:
    readers: dict[str, list[Op]] = defaultdict(list)
    for op in graph.ops:
        for name in op.inputs:
            readers[name].append(op)

    products: dict[int, tuple[str, _Axes]] = {}  # by the op's id
    for name, constant in graph.constants.items():
        shape = [int(length) for length in re.findall(r"\d+", constant.type.partition("[")[2])]
        if len(shape) >= 2 and (found := _product(name, shape, readers)) and shape[found[1].summed] % count == 0:
            op, axes = found
            is_even = axes.outputs is not None and shape[axes.outputs] % count == 0
            products[id(op)] = name, axes if is_even else axes._replace(outputs=None)

    def ends(value: str, seen: set[str]) -> set[int] | None:
        """The products that a value flows into, if it meets only elementwise ops on the way."""
        if value in graph.outputs:
            return None
        seen.add(value)
        reached: set[int] = set()
        for op in readers[value]:
            if id(op) in products and op.kind != "Conv" and value not in op.inputs[1:]:
                reached.add(id(op))
            elif op.kind not in _ELEMENTWISE:
                return None
            elif op.outputs[0] not in seen:
                if (further := ends(op.outputs[0], seen)) is None:
                    return None
                reached |= further
        return reached

    chosen: dict[str, int] = {}
    second: set[int] = set()
    for op in (op for op in graph.ops if id(op) in products):
        name, axes = products[id(op)]
        chosen[name] = axes.summed
        if axes.outputs is not None and id(op) not in second and (following := ends(op.outputs[0], set())):
            chosen[name] = axes.outputs
            second |= following
    return chosen


def _product(name: str, shape: list[int], readers: dict[str, list[Op]]) -> tuple[Op, _Axes] | None:
    """The product that is this weight's only use."""
    if len(readers[name]) != 1:
        return None
    (op,) = readers[name]
    if op.kind == "Transpose" and len(shape) == 2 and re.findall(r"\d", op.attributes.get("perm", "10")) == ["1", "0"]:
        found = _product(op.outputs[0], shape[::-1], readers)
        return found and (found[0], _Axes(1 - found[1].summed, found[1].summed))
    if op.inputs[1:2] != [name]:
        return None
    if op.kind == "Conv" and op.attributes.get("group", "1") == "1":
        return op, _Axes(1, None)
    if op.kind in ("MatMul", "Gemm") and len(shape) == 2 and op.attributes.get("transA", "0") == "0":
        return op, _Axes(0, 1) if op.attributes.get("transB", "0") == "0" else _Axes(1, 0)
    return None
