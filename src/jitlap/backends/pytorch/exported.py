"""A program that torch.export saved, as a module."""

import importlib
import logging.handlers
import re
import sys
from pathlib import Path
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from jitlap.worker.errors import Failed


class Flat(torch.nn.Module):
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
        inputs = program.graph_signature.input_specs
        self._trained = [
            spec.arg.name for spec in inputs if spec.kind == InputKind.PARAMETER and stored[spec.target].requires_grad
        ]
        specs = program.graph_signature.output_specs
        self._results = [index for index, spec in enumerate(specs) if spec.kind == OutputKind.USER_OUTPUT]

    def train(self, mode: bool = True) -> "Flat":
        """Its layers keep the mode that they were exported in."""
        self.training = mode
        for name in self._trained:
            self.get_buffer(name).requires_grad_(mode)
        return self

    def forward(self, *inputs: torch.Tensor) -> tuple[Any, ...]:
        values = self._values.copy()
        for slot, tensor in zip(self._tensor_slots, inputs, strict=True):
            values[slot] = tensor
        if torch.compiler.is_exporting() and not torch.compiler.is_dynamo_compiling():  # which 2.11 confuses
            for name, slot in self._weight_slots.items():  # an exporter swaps the buffers for its own stand-ins
                values[slot] = getattr(self, name)
            with torch.fx.traceback.preserve_node_meta():  # which names each op's layer and line
                outputs = torch.fx.Interpreter(self.graph).run(*values, enable_io_processing=False)
        else:
            outputs = self.graph.forward(*values)
        return tuple([outputs[index] for index in self._results])


def read(path: str | Path) -> Any:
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
        return read(path)
    raise Failed(
        f"PyTorch {torch.__version__} cannot read {path}. Save it again with torch.export.save, "
        f"with only tensors, tuples and dicts as inputs and outputs. It says: {cause}"
    ) from cause
