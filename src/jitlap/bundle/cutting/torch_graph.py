"""Pieces of PyTorch's own graph of a module. Each is a Python file, and so a workload like any other."""

import operator
import textwrap
from pathlib import Path
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from jitlap.backends.common.onnx_file import module_path
from jitlap.backends.pytorch import torch_model
from jitlap.bundle.cutting.graph import Graph, Op, Piece, source_of
from jitlap.bundle.pytorch import from_torch
from jitlap.bundle.pytorch.export_module import example_inputs, exportable
from jitlap.worker import sources
from jitlap.worker.arrays import Array
from jitlap.worker.bundle import Bundle, Recipe, StageSpec

SOURCE, TENSORS = "piece.py", "piece.pt"

_TEMPLATE = """from pathlib import Path

import torch
{imports}from torch import device, inf, nan


class Piece(torch.nn.Module):
    def __init__(self, weights):
        super().__init__()
        for name, weight in weights.items():
            setattr(self, name, torch.nn.Parameter(weight, requires_grad=False))

{forward}


def build():
    weights, inputs = torch.load(Path(__file__).with_name("{tensors}"))
    return Piece(weights).eval(), inputs
"""


class TorchGraph(Graph):
    def __init__(self, bundle: Bundle, stage: StageSpec, inputs: list[Array]) -> None:
        super().__init__(bundle.recipe.precision)
        with torch.no_grad():
            module = exportable(torch_model.rebuild(bundle), bundle, stage)
            program = torch.export.export(module, example_inputs(bundle, stage)).run_decompositions({})
        graph, signature = program.graph_module, program.graph_signature
        stored, given = {**program.state_dict, **program.constants}, map(torch_model.from_numpy, inputs)
        arguments = [
            next(given) if own.kind == InputKind.USER_INPUT else stored[own.target] for own in signature.input_specs
        ]
        interpreter = torch.fx.Interpreter(graph, garbage_collect_values=False)
        with torch.no_grad():
            interpreter.run(*arguments, enable_io_processing=False)
        self.values = {
            node.name: torch_model.to_numpy(value) if isinstance(value, torch.Tensor) else value
            for node, value in interpreter.env.items()
        }
        calls = [node for node in graph.graph.nodes if node.op == "call_function" and "_assert" not in str(node.target)]
        self._nodes = [[node, *filter(_is_part, node.users)] for node in calls if not _is_part(node)]
        self.ops = list(map(_op, self._nodes))
        self.inputs = list(signature.user_inputs)
        self.outputs = [own.arg.name for own in signature.output_specs if own.kind == OutputKind.USER_OUTPUT]

    def write(self, piece: Piece, folder: Path) -> None:
        graph = torch.fx.Graph()
        made = {name: graph.placeholder(name) for name in piece.inputs}
        made |= {name: graph.create_node("get_attr", name) for name in piece.weights}
        for node in (node for index in piece.ops for node in self._nodes[index]):
            made[node.name] = graph.node_copy(node, lambda own: made[own.name])
        graph.output(tuple(made[name] for name in piece.outputs))
        lines = (line.partition(";  ")[0] for line in graph.python_code("self").src.strip().splitlines())
        forward = textwrap.indent("\n".join(lines), "    ")
        imports = "import torch.ao.quantization.fx._decomposed\n" if "quantized_decomposed" in forward else ""
        (folder / SOURCE).write_text(_TEMPLATE.format(forward=forward, tensors=TENSORS, imports=imports), "utf-8")
        weights = {name: torch_model.from_numpy(array.copy()) for name, array in piece.weights.items()}
        torch.save(
            (weights, tuple(torch_model.from_numpy(own.copy()) for own in piece.inputs.values())), folder / TENSORS
        )
        recipe = Recipe("build", str(folder / SOURCE), precision=self.precision)
        from_torch.build(recipe, folder, lambda *_: None, fp64_bytes=1 << 62)


def _is_part(node: Any) -> bool:
    """Whether it only picks one of another op's results."""
    return node.target is operator.getitem


def _op(nodes: list[Any]) -> Op:
    node, *parts = nodes
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    source = source_of(sources.frames_in(node.meta.get("stack_trace") or ""))
    reads, writes = ([own.name for own in some] for some in (node.all_input_nodes, parts or [node]))
    name = str(node.target) if isinstance(node.target, torch._ops.OpOverload) else node.target.__name__
    return Op(name, module_path(paths[-1]) if paths else None, source, reads, writes)
