"""What the compilers that take torch.export's programs share."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import torch

from jitlap.backends.common.onnx_file import module_path
from jitlap.backends.pytorch import aten_ops, exported, torch_model
from jitlap.worker.arrays import Array
from jitlap.worker.backend import Backend
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.kernels import Call, Launch


class Pt2Backend(Backend):
    """By itself it runs each program with no compiler, which shows whether the export is right."""

    graph = "pt2"
    package = "torch"

    def load(self, bundle: Bundle) -> None:
        super().load(bundle)
        torch.set_num_threads(self.setup.threads)
        torch.set_grad_enabled(False)
        if bundle.quantised:
            importlib.import_module("torch.ao.quantization.fx._decomposed")  # which registers the ops

    def program(self, stage: StageSpec) -> Any:
        with self.phase("reading the model"):
            return self._read(stage)

    def _read(self, stage: StageSpec) -> Any:
        """A program for many shapes is fixed to this stage's, unless the backend asks for it as it is."""
        program = exported.read(path := self.bundle.dynamic_path(self.graph, stage))
        if path == self.graph_path(stage):
            return program
        return torch.export.export(
            program.module(check_guards=False), tuple(map(torch_model.from_numpy, self.bundle.inputs(stage)))
        )

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        program = self._read(stage)
        return exported.Flat(program, list(program.example_inputs[0]))

    def imported(self, stage: StageSpec, call: Call) -> tuple[str, Sequence[Launch]]:
        module, inputs = Pt2Backend.compile(self, stage), list(map(torch_model.from_numpy, self.bundle.inputs(stage)))
        return "", aten_ops.record(module, lambda: module(*inputs), inputs)[0]

    def upload(self, array: Array) -> Any:
        return torch_model.from_numpy(array)

    def download(self, tensor: Any) -> Array:
        return torch_model.to_numpy(tensor)


def layer_of(node: Any) -> str | None:
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    return module_path(paths[-1]) if paths else None
