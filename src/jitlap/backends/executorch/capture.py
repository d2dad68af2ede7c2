"""What an ExecuTorch program launches: XNNPACK's subgraphs, and the portable kernels between them."""

import operator
from collections.abc import Iterator
from typing import Any

import torch

from jitlap.backends.pytorch.pt2_backend import layer_of
from jitlap.worker.kernels import Flow, Launch, short_type, signature, tensor

_NO_WORK = ("alloc", "free", "view")


class Lowered:
    """`ops` has every op, inside XNNPACK or not."""

    def __init__(self, program: Any) -> None:
        exported = program.exported_program()
        self.ops: list[Launch] = []
        self.delegated, flow = 0, Flow()
        for index, name in enumerate(exported.graph_signature.user_inputs):
            flow.add(Launch(f"input {index}", kind="input"), [], [name])
        for node in exported.graph.nodes:
            reads = [own.name for own in node.all_input_nodes]
            if not _works(node):
                flow.alias(node.name, reads or [node.name])
                continue
            if node.target is torch.ops.higher_order.executorch_call_delegate:
                inner = getattr(exported.graph_module, node.args[0].target).original_module.graph.nodes
                ops = [_op(own, is_delegated=True) for own in inner if _works(own)]
                self.delegated += len(ops)
                text = "\n".join(["XNNPACK", *(f"  {own.text}" for own in ops)])
                layer = next((own.layer for own in ops if own.layer), None)
                launch = Launch("XNNPACK", text, "library", shapes=_shapes(node), layer=layer)
            else:
                ops = [launch := _op(node, is_delegated=False)]
            self.ops += ops
            flow.add(launch, reads, [node.name])
        self.launches = flow.returning(own.name for own in exported.graph.output_node().all_input_nodes)


def _works(node: Any) -> bool:
    return node.op == "call_function" and node.target is not operator.getitem and node.target.__name__ not in _NO_WORK


def _op(node: Any, is_delegated: bool) -> Launch:
    """XNNPACK computes in integers where both of an op's operands are dequantised."""
    name, shapes = node.target.__name__.removesuffix(".default").removesuffix(".out"), _shapes(node, is_delegated)
    others = [repr(own) for own in node.args if not _has_nodes(own) and "quantize" not in name]
    return Launch(name, " ".join([name, shapes, *others]), "library", shapes=shapes, layer=layer_of(node))


def _has_nodes(value: Any) -> bool:
    return any(isinstance(leaf, torch.fx.Node) for leaf in torch.utils._pytree.tree_leaves(value))


def _shapes(node: Any, is_delegated: bool = False) -> str:
    given = [own for own in torch.utils._pytree.tree_leaves(node.args) if isinstance(own, torch.fx.Node)]
    if is_delegated and all(map(_dequantises, given[:2])):
        given = [own.args[0] if _dequantises(own) else own for own in given]
    return signature((kind for own in given for kind in _types(own)), _types(node))


def _dequantises(node: Any) -> bool:
    return bool(node.args) and "dequantize" in str(node.target)


def _types(node: Any) -> Iterator[str]:
    for value in torch.utils._pytree.tree_leaves(node.meta.get("val")):
        if isinstance(value, torch.Tensor):
            yield tensor(short_type(str(value.dtype).removeprefix("torch.")), value.shape)
