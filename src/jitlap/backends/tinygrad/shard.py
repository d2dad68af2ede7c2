"""Which of an ONNX graph's weights tinygrad splits, and along which axis.

tinygrad has no partitioner: a split follows the ops, and fails at a reshape or a slice that crosses it. So a weight is
split along the axis that its product sums over, which gives a whole result. One whose result only passes through
elementwise ops into the next product, as in an MLP, is split along its outputs, and the two products share one sum.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

_ELEMENTWISE = ("Add", "Sub", "Mul", "Div", "Pow", "Relu", "Gelu", "Erf", "Sigmoid", "Tanh", "Cast")


class _Axes(NamedTuple):
    summed: int
    outputs: int | None


def weight_axes(runner: Any, count: int) -> dict[str, int]:
    """From the graph as tinygrad's `OnnxRunner` has read it."""
    readers: dict[str, list[Any]] = defaultdict(list)
    for op in runner.graph_nodes:
        for name in _read_by(op):
            readers[name].append(op)

    products: dict[int, tuple[str, _Axes]] = {}  # by the op's id
    for name, weight in runner.graph_values.items():
        shape = list(getattr(weight, "shape", ()))
        if len(shape) >= 2 and (use := _product(name, shape, readers)) and shape[use[1].summed] % count == 0:
            op, axes = use
            is_even = axes.outputs is not None and shape[axes.outputs] % count == 0
            products[id(op)] = name, axes if is_even else axes._replace(outputs=None)

    def ends(value: str, seen: set[str]) -> set[int] | None:
        """The products that a value flows into, if it meets only elementwise ops on the way."""
        if value in runner.graph_outputs:
            return None
        seen.add(value)
        reached: set[int] = set()
        for op in readers[value]:
            if id(op) in products and op.op != "Conv" and value not in op.inputs[1:]:
                reached.add(id(op))
            elif op.op not in _ELEMENTWISE:
                return None
            elif op.outputs[0] not in seen:
                if (further := ends(op.outputs[0], seen)) is None:
                    return None
                reached |= further
        return reached

    chosen: dict[str, int] = {}
    second: set[int] = set()
    for op in (op for op in runner.graph_nodes if id(op) in products):
        name, axes = products[id(op)]
        chosen[name] = axes.summed
        if axes.outputs is not None and id(op) not in second and (following := ends(op.outputs[0], set())):
            chosen[name] = axes.outputs
            second |= following
    return chosen


def _read_by(op: Any) -> Iterator[str]:
    """With what its branches read."""
    yield from op.inputs
    for branch in (option for option in op.opts.values() if hasattr(option, "graph_nodes")):
        yield from branch.graph_outputs
        yield from (name for inner in branch.graph_nodes for name in _read_by(inner))


def _product(name: str, shape: list[int], readers: dict[str, list[Any]]) -> tuple[Any, _Axes] | None:
    """The product that is this weight's only use."""
    if len(readers[name]) != 1:
        return None
    (op,) = readers[name]
    if op.op == "Transpose" and len(shape) == 2 and tuple(op.opts.get("perm", (1, 0))) == (1, 0):
        use = _product(op.outputs[0], shape[::-1], readers)
        return use and (use[0], _Axes(1 - use[1].summed, use[1].summed))
    if tuple(op.inputs[1:2]) != (name,):
        return None
    if op.op == "Conv" and op.opts.get("group", 1) == 1:
        return op, _Axes(1, None)
    if op.op in ("MatMul", "Gemm") and len(shape) == 2 and not op.opts.get("transA"):
        return op, _Axes(1, 0) if op.opts.get("transB") else _Axes(0, 1)
    return None
