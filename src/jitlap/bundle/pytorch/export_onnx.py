"""Exports a workload's stages to ONNX, with each distinct weight once in a file that they share."""

import contextlib
import functools
import hashlib
import importlib
from collections import Counter
from pathlib import Path
from typing import Any, BinaryIO

import torch
from onnxscript import ir, opset18, optimizer  # the exporter would report its absence only after tracing the model

from jitlap.backends.common import onnx_weights
from jitlap.bundle.pytorch import export_dynamic
from jitlap.bundle.pytorch.export_module import example_inputs, exportable
from jitlap.worker.arrays import ArrayFile
from jitlap.worker.bundle import Bundle, StageSpec, output_path
from jitlap.worker.precisions import BF16, PRECISIONS
from jitlap.worker.workload import Workload

_MOST_INLINE = 256  # bytes. Shapes and axes must stay in the graph
_ALIGNMENT = 64  # lets a runtime use a mapped weight in place


def preload() -> None:
    """Up to PyTorch 2.13, each export parses the source of all 500 of onnxscript's functions, for over a second."""
    with contextlib.suppress(ImportError, AttributeError):
        from torch.onnx._internal._lazy_import import onnxscript_apis

        tables: Any = importlib.import_module(onnxscript_apis.__name__)
        tables.get_torchlib_ops = functools.cache(tables.get_torchlib_ops)
    with contextlib.suppress(ImportError):
        importlib.import_module("tqdm").tqdm.monitor_interval = 0  # or its thread would rule forks out
    torch.onnx.export(torch.nn.Tanh().eval(), (torch.ones(2),), dynamo=True, verbose=False)  # for its lazy imports


def export(workload: Workload, bundle: Bundle, folder: Path) -> None:
    traits = bundle.traits
    offsets: dict[object, int] = {}
    moved_by_stage: dict[str, dict[str, onnx_weights.Weight]] = {}
    with (folder / onnx_weights.DATA).open("wb") as data:

        def save(model: Any, name: str) -> dict[str, onnx_weights.Weight]:
            moved = _move_weights(model, data, offsets)
            data.flush()
            ir.save(model, folder / name, format="protobuf")
            return moved

        program, served = export_dynamic.export(workload, bundle)
        if traits.stages_are_lengths and bundle.recipe.quantise != "int8":  # whose graphs have one length
            served = [stage.name for stage in bundle.stages]
        if served:
            dynamic = bundle.declare_dynamic(folder, "onnx", served)
            save(_traced(workload, bundle, bundle.stages[0], program, any_length=not program), dynamic.name)
        for call, stage in enumerate(bundle.stages):
            if stage.name in served:
                model = _fixed(dynamic, bundle, stage)
            elif not (traits.is_one_trace and call):
                model = _traced(workload, bundle, stage)
            if traits.is_one_trace:
                _reshape(model, bundle, call)
            moved_by_stage[stage.name] = save(model, bundle.graph_path("onnx", stage).name)
    users = Counter(weight for weights in moved_by_stage.values() for weight in set(weights.values()))
    shared = {
        stage: {name: weight for name, weight in own.items() if users[weight] > 1}
        for stage, own in moved_by_stage.items()
    }
    onnx_weights.write(folder, shared)


def _traced(workload: Workload, bundle: Bundle, stage: StageSpec, program: Any = None, any_length: bool = False) -> Any:
    """With `any_length`, the first input is a language model's text, and its length is left open.

    `program` stands for the stage, if that has been through torch.export already.
    """
    inputs = example_inputs(bundle, stage)
    if any_length and inputs[0].shape[1] == 1:  # torch.export takes a length of 1 as fixed
        inputs = (inputs[0].repeat(1, 2), *inputs[1:])
    lengths = ({1: torch.export.Dim.AUTO}, *[None] * (len(inputs) - 1))
    writes = stage.written_inputs or stage.written_weights
    table = {torch.ops.aten.copy.default: _copy} if writes else {}
    if bundle.quantised:
        from jitlap.bundle.quantised import onnx_export
    with torch.no_grad():
        model = torch.onnx.export(
            program or exportable(workload, bundle, stage),
            () if program else inputs,
            dynamo=True,
            verbose=False,
            optimize=not bundle.traits.takes_gradients,  # it takes Adam's + 1e-8 for + 0
            input_names=[f"jitlap_input_{index}" for index in range(len(inputs))],
            custom_translation_table=(table | onnx_export.TRANSLATIONS if bundle.quantised else table) or None,
            dynamic_shapes=(lengths,) if any_length else None,
            # Convolution and pooling take bf16 only from opset 22 on.
            opset_version=22
            if PRECISIONS[bundle.recipe.precision].activations == BF16
            else 21
            if bundle.quantised
            else 20,
        ).model
    return onnx_export.with_plain_weights(model) if bundle.quantised else model


def _copy(self: Any, src: Any, non_blocking: bool = False) -> Any:
    """The exporter's own does not broadcast, which shows once a graph returns what was written."""
    return opset18.Expand(opset18.CastLike(src, self), opset18.Shape(self))


def _fixed(dynamic: Path, bundle: Bundle, stage: StageSpec) -> Any:
    """The graph for many shapes at one stage's, for the compilers that need every shape."""
    model = ir.load(dynamic, format="protobuf")
    for index, value in enumerate(model.graph.inputs[: len(stage.inputs)]):
        if not value.shape.is_static():
            value.shape = ir.Shape(ArrayFile(bundle.input_path(stage, index)).shape)
    for value in (value for node in model.graph for value in node.outputs):
        if value.shape is not None and not value.shape.is_static():
            value.shape = None
    return optimizer.optimize(model)


def _reshape(model: Any, bundle: Bundle, call: int) -> None:
    """Gives a sweep's one graph the shapes of another stage."""
    for index, value in enumerate(model.graph.inputs):
        value.shape = ir.Shape(ArrayFile(bundle.input_path(bundle.stages[call], index)).shape)
    for index, value in enumerate(model.graph.outputs):
        value.shape = ir.Shape(ArrayFile(output_path(bundle.folder / "reference", call, index)).shape)


def _move_weights(model: Any, data: BinaryIO, offsets: dict[object, int]) -> dict[str, onnx_weights.Weight]:
    """Returns the floating-point ones. They are known by content, since the exporter transposes and renames some."""
    moved = {}
    for name, value in model.graph.initializers.items():
        if (tensor := value.const_value).nbytes <= _MOST_INLINE:
            continue
        if not isinstance(tensor, ir.ExternalTensor):
            content = tensor.tobytes()
            if (key := hashlib.sha256(content).digest()) not in offsets:
                data.write(bytes(-data.tell() % _ALIGNMENT))
                offsets[key] = data.tell()
                data.write(content)
            tensor = value.const_value = ir.ExternalTensor(
                onnx_weights.DATA, offsets[key], len(content), tensor.dtype, shape=tensor.shape, name=name
            )
        if int(tensor.dtype) in onnx_weights.DTYPES:
            moved[name] = onnx_weights.Weight(tensor.offset, int(tensor.dtype), tuple(tensor.shape))
    return moved
