"""Quantises the weights and activations of a stage's graph, with torchao."""

import copy
from typing import Any

import torch
from torchao.quantization.pt2e import MinMaxObserver, PerChannelMinMaxObserver
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.quantization.pt2e.quantizer import (
    QuantizationSpec,
    Quantizer,
    SharedQuantizationSpec,
    annotate_input_qspec_map,
    annotate_output_qspec,
)

from jitlap.backends.pytorch.quantised_ops import BY_CHANNEL, DEQUANTISE, QUANTISE
from jitlap.worker.errors import Unsupported
from jitlap.worker.precisions import Scheme

aten = torch.ops.aten

_CONVOLUTIONS = (aten.conv1d.default, aten.conv2d.default, aten.conv1d.padding, aten.conv2d.padding)
_WEIGHTED = (aten.linear.default, *_CONVOLUTIONS)
_CLAMPS = (aten.relu.default, aten.relu6.default, aten.hardtanh.default)
_LEAST_SCALE = 2.0**-20  # of a weight, so that a bias fits in 32 bits


class _Placement(Quantizer):
    """Rounds where runtimes expect it: before each layer with weights, and also after each convolution and each sum of
    their results, so that a network of those never leaves integers."""

    def __init__(self, scheme: Scheme) -> None:
        super().__init__()
        most, observer = (1 << scheme.weight_bits - 1) - 1, PerChannelMinMaxObserver.with_args(eps=_LEAST_SCALE)
        self._weight = QuantizationSpec(torch.int8, observer, -most, most, torch.per_channel_symmetric, ch_axis=0)
        self._activation = QuantizationSpec(torch.uint8, MinMaxObserver, 0, 255, torch.per_tensor_affine)

    def annotate(self, model: Any) -> Any:
        rounded: set[Any] = set()
        for node in model.graph.nodes:
            tensors = node.all_input_nodes
            if node.target in _WEIGHTED and node.args[1].op == "get_attr":
                annotate_input_qspec_map(node, node.args[0], self._activation)
                annotate_input_qspec_map(node, node.args[1], self._weight)
                if node.target in _CONVOLUTIONS:
                    rounded.add(self._round_result(node))
            elif node.target is aten.add.Tensor and len(tensors) == 2 and rounded.issuperset(tensors):
                for tensor in tensors:
                    annotate_input_qspec_map(node, tensor, self._activation)
                rounded.add(self._round_result(node))
            elif node.target is aten.max_pool2d.default and tensors[0] in rounded:
                annotate_input_qspec_map(node, tensors[0], shared := SharedQuantizationSpec(tensors[0]))
                annotate_output_qspec(node, shared)
                rounded.add(node)
        return model

    def _round_result(self, node: Any) -> Any:
        (first, *others) = node.users
        annotate_output_qspec(last := first if first.target in _CLAMPS and not others else node, self._activation)
        return last

    def validate(self, model: Any) -> None:
        """There is nothing to refuse."""


def observed(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...], scheme: Scheme) -> Any:
    """A copy that notes the ranges of its activations as it is called."""
    program = torch.export.export(module, inputs).run_decompositions({})
    if program.graph_signature.buffers_to_mutate or program.graph_signature.user_inputs_to_mutate:
        raise Unsupported("the model writes to its inputs or buffers, which its int8 graph cannot. Use w8 or w4")
    graph = copy.deepcopy(program.module(check_guards=False))
    for node in list(graph.graph.nodes):
        if node.target is aten._assert_tensor_metadata.default:
            graph.graph.erase_node(node)
        elif node.target is aten.dropout.default and not node.args[2]:
            node.replace_all_uses_with(node.args[0])
        elif node.target is aten.addmm.default and node.args[2].op == "get_attr" and not node.kwargs:
            _as_linear(graph, node)
    graph.graph.eliminate_dead_code()
    return prepare_pt2e(graph, _Placement(scheme))


def _as_linear(graph: Any, node: Any) -> None:
    bias, activation, weight = node.args
    graph.register_buffer(name := f"{weight.name}_rows", graph.state_dict()[weight.target].T.contiguous())
    with graph.graph.inserting_before(node):
        rows = graph.graph.get_attr(name)
    rows.meta["val"] = weight.meta["val"].T
    node.target, node.args = aten.linear.default, (activation, rows, bias)


def converted(graph: Any) -> Any:
    """Integer kernels round a bias to the scale of the products. Here that is done once, for all of them."""
    graph = convert_pt2e(graph)
    tensors = graph.state_dict(keep_vars=True)
    layers = [node for node in graph.graph.nodes if node.target in _WEIGHTED and node.args[1].target is BY_CHANNEL]
    if not layers:
        raise Unsupported(
            "the model has no linear layer or convolution whose weight could be quantised, such as nn.Linear"
        )
    for node in layers:
        (activation, weight), bias = node.args[:2], next(iter(node.args[2:]), None)
        if bias is not None and bias.op == "get_attr":
            step = activation.args[1] * tensors[weight.args[1].target].double()
            graph.register_buffer(name := f"{node.name}_bias", ((tensors[bias.target] / step).round() * step).float())
            with graph.graph.inserting_before(node):
                node.update_arg(2, graph.graph.get_attr(name))
    return _tidied(graph)


def in_layers(graph: Any, inputs: tuple[torch.Tensor, ...]) -> tuple[Any, tuple[torch.Tensor, ...]]:
    """Cuts it after each rounding. The result there is one more output, and what follows reads one more input."""
    graph = copy.deepcopy(graph)
    graph.graph.set_codegen(torch.fx.graph.CodeGen())
    (interpreter := torch.fx.Interpreter(graph, garbage_collect_values=False)).run(*inputs)
    nodes, cuts, given = graph.graph, list[Any](), []
    last = nodes.find_nodes(op="placeholder")[-1]
    for node in nodes.find_nodes(op="call_function", target=QUANTISE):
        with nodes.inserting_after(last):
            last = nodes.placeholder(f"cut_{len(cuts)}")
        with nodes.inserting_before(node):
            cuts.append(nodes.call_function(DEQUANTISE, (nodes.node_copy(node), *node.args[1:])))
        given.append(DEQUANTISE(interpreter.env[node], *node.args[1:]))
        node.update_arg(0, last)
    nodes.output_node().update_arg(0, (*nodes.output_node().args[0], *cuts))
    return _tidied(graph), (*inputs, *given)


def _tidied(graph: Any) -> Any:
    """Without the float weights, which nothing reads any more."""
    graph.graph.eliminate_dead_code()
    used = {node.target for node in graph.graph.find_nodes(op="get_attr")}
    for name in graph.state_dict().keys() - used:
        owner, _, attribute = name.rpartition(".")
        delattr(graph.get_submodule(owner), attribute)
    graph.recompile()
    return graph
