"""A program saved by torch.export, as a workload."""

from __future__ import annotations

import importlib
import logging.handlers
import re
import sys
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from jitlap.backends.pytorch.torch_model import DTYPES
from jitlap.worker.errors import Failed


class _Program(torch.nn.Module):
    """Calls the flat graph. The program's own module() checks its inputs first, which adds 55-80 µs to a call."""

    def __init__(self, program: Any, arguments: list[Any]) -> None:
        super().__init__()
        self.graph = program.graph_module
        stored = {**program.state_dict, **program.constants}
        given = iter(arguments)
        self._values: list[Any] = []
        self._tensor_slots: list[int] = []
        for slot, spec in enumerate(program.graph_signature.input_specs):
            is_input = spec.kind == InputKind.USER_INPUT
            value = next(given) if is_input else stored[spec.target]
            if isinstance(value, torch.Tensor) and is_input:
                self._tensor_slots.append(slot)
                value = None
            elif isinstance(value, torch.Tensor):
                value = value.detach()
                self.register_buffer(spec.arg.name, value)
            self._values.append(value)
        self._weight_slots = {
            spec.arg.name: slot
            for slot, spec in enumerate(program.graph_signature.input_specs)
            if spec.arg.name in self._buffers
        }
        specs = program.graph_signature.output_specs
        self._results = [index for index, spec in enumerate(specs) if spec.kind == OutputKind.USER_OUTPUT]

    def forward(self, *inputs: torch.Tensor) -> tuple[Any, ...]:
        values = self._values.copy()
        if torch.compiler.is_exporting():  # an exporter swaps the buffers for its own stand-ins
            for name, slot in self._weight_slots.items():
                values[slot] = getattr(self, name)
        for slot, tensor in zip(self._tensor_slots, inputs, strict=True):
            values[slot] = tensor
        outputs = self.graph.forward(*values)
        return tuple([outputs[index] for index in self._results])


def load(path: str, precision: str) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
    program = _read(path)
    if program.example_inputs is None:
        raise Failed(f"{path} has no example inputs. Save it again without clearing example_inputs")
    arguments = torch.utils._pytree.tree_leaves(program.example_inputs)
    module = _Program(program, arguments)
    inputs = tuple(value for value in arguments if isinstance(value, torch.Tensor))
    floats = [tensor for tensor in (*module.buffers(), *inputs) if tensor.is_floating_point()]
    if floats:
        _retype(program.graph_module, max(floats, key=torch.numel).dtype, DTYPES[precision])
    return module, inputs


def _read(path: str) -> Any:
    """A file names the classes of its inputs and outputs, which are known only once their modules are imported."""
    records = logging.handlers.BufferingHandler(100)  # the real error is logged, and a vague one raised
    logging.getLogger("torch.export").addHandler(records)
    try:
        return torch.export.load(path)
    except Exception as error:
        cause = next((record.exc_info[1] for record in records.buffer if record.exc_info), error)
    finally:
        logging.getLogger("torch.export").removeHandler(records)
    missing = re.search(r"Deserializing (transformers\.[\w.]+)\.\w+ in pytree", str(cause))
    if missing and missing[1] not in sys.modules:
        importlib.import_module(missing[1])
        return _read(path)
    raise Failed(
        f"PyTorch {torch.__version__} cannot read {path}. Save it again with torch.export.save, "
        f"with only tensors, tuples and dicts as inputs and outputs. It says: {cause}"
    ) from cause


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
