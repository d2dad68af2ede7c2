"""Brings a quantised program into the form that XNNPACK takes, with the same values."""

import operator
from typing import Any

import torch

from jitlap.backends.pytorch.quantised_ops import BY_CHANNEL, BY_GROUP, DEQUANTISE, QUANTISE

_CLAMPS = (torch.ops.aten.relu.default, torch.ops.aten.relu6.default, torch.ops.aten.hardtanh.default)


def for_xnnpack(program: Any) -> Any:
    module = program.module(check_guards=False)
    _fold_weights(module)
    program = torch.export.export(module, *program.example_inputs)
    _sign_activations(program)
    return program


def _fold_weights(module: Any) -> None:
    """XNNPACK takes an integer weight only between two roundings. Any other layer gets its weight in float, or it
    would be left to the portable kernels, which take BERT 30 s for a call."""
    graph, folded = module.graph, set[Any]()
    for node in list(graph.nodes):
        sources = node.all_input_nodes
        is_weight = node.target in (BY_CHANNEL, BY_GROUP) and not all(map(_is_between_roundings, node.users))
        is_derived = node.op == "call_function" and bool(sources) and folded.issuperset(sources)
        if (is_weight and all(own.op == "get_attr" for own in sources)) or is_derived:
            args, kwargs = torch.fx.map_arg(
                (node.args, node.kwargs), lambda own: operator.attrgetter(own.target)(module)
            )
            if isinstance(value := node.target(*args, **kwargs), torch.Tensor):
                module.register_buffer(name := f"{node.name}_folded", value.contiguous())
                with graph.inserting_before(node):
                    node.replace_all_uses_with(weight := graph.get_attr(name))
                folded.add(weight)
    graph.eliminate_dead_code()
    module.recompile()


def _is_between_roundings(layer: Any) -> bool:
    after = [own for user in layer.users for own in (user.users if user.target in _CLAMPS else [user])]
    return layer.all_input_nodes[0].target is DEQUANTISE and all(own.target is QUANTISE for own in after)


def _sign_activations(program: Any) -> None:
    """XNNPACK takes activations as int8. With the zero point moved too, those stand for the same values.

    ExecuTorch 1.4 also computes wrongly if the ops around a rounding say which layer they came from.
    """
    for node in program.graph.nodes:
        node.meta = {"val": node.meta["val"]} if "val" in node.meta else {}
        if node.target in (QUANTISE, DEQUANTISE) and node.args[-1] is torch.uint8:
            values, scale, *integers, _ = node.args
            node.args = values, scale, *(own - 128 for own in integers), torch.int8
            if node.meta["val"].dtype is torch.uint8:
                node.meta["val"] = node.meta["val"].to(torch.int8)
    program.graph_module.recompile()
