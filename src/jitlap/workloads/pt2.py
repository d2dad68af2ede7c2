"""A program saved by torch.export, as a workload."""

from __future__ import annotations

from typing import Any

import torch

from jitlap.backends.pytorch import exported
from jitlap.backends.pytorch.torch_model import DTYPES
from jitlap.worker.errors import Failed


def load(path: str, precision: str) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
    program = exported.read(path)
    if program.example_inputs is None:
        raise Failed(f"{path} has no example inputs. Save it again without clearing example_inputs")
    arguments = torch.utils._pytree.tree_leaves(program.example_inputs)
    module = exported.Flat(program, arguments)
    inputs = tuple(value for value in arguments if isinstance(value, torch.Tensor))
    floats = [tensor for tensor in (*module.buffers(), *inputs) if tensor.is_floating_point()]
    if floats:
        _retype(program.graph_module, max(floats, key=torch.numel).dtype, DTYPES[precision])
    return module, inputs


def _retype(graph_module: Any, saved: torch.dtype, wanted: torch.dtype) -> None:
    """Export writes the model's dtype into the graph as constants and assertions. They must follow the weights."""

    def swap(value: Any) -> Any:
        return wanted if value is saved else value

    for module in graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            for node in list(module.graph.nodes):
                if node.target is torch.ops.aten._assert_tensor_metadata.default:
                    module.graph.erase_node(node)
                else:
                    node.args, node.kwargs = torch.fx.node.map_aggregate((node.args, node.kwargs), swap)
            module.recompile()
