"""Exports a workload's stages to ONNX, with each distinct weight once in a file that they share."""

import hashlib
from collections import Counter
from pathlib import Path
from typing import Any, BinaryIO

import torch
from onnxscript import ir  # the exporter needs it too, and reports its absence only after tracing the model

from jitlap.backends import onnx_weights, torch_model
from jitlap.worker.bundle import Bundle
from jitlap.worker.workload import Workload

_MOST_INLINE = 256  # bytes. Shapes and axes must stay in the graph
_ALIGNMENT = 64  # lets a runtime use a mapped weight in place


def export(workload: Workload, bundle: Bundle, folder: Path) -> None:
    offsets: dict[object, int] = {}
    found: dict[str, dict[str, onnx_weights.Weight]] = {}
    with (folder / onnx_weights.DATA).open("wb") as data:
        for stage in bundle.stages:
            with torch.no_grad():
                model = torch.onnx.export(
                    torch_model.FlatModule(workload.stages[stage.name]),
                    torch_model.example_inputs(bundle, stage),
                    dynamo=True,
                    verbose=False,
                    input_names=[f"jitlap_input_{index}" for index in range(len(stage.inputs))],
                    # Convolution and pooling take bf16 only from opset 22 on.
                    opset_version=22 if bundle.recipe.precision == "bf16" else 20,
                ).model
            found[stage.name] = _move_weights(model, data, offsets)
            ir.save(model, folder / bundle.graph_path("onnx", stage).name, format="protobuf")
    users = Counter(weight for weights in found.values() for weight in set(weights.values()))
    shared = {stage: {name: one for name, one in own.items() if users[one] > 1} for stage, own in found.items()}
    onnx_weights.write(folder, shared)


def _move_weights(model: Any, data: BinaryIO, offsets: dict[object, int]) -> dict[str, onnx_weights.Weight]:
    """Returns the floating-point ones. They are known by content, since the exporter transposes and renames some."""
    moved = {}
    for name, value in model.graph.initializers.items():
        if (tensor := value.const_value).nbytes <= _MOST_INLINE:
            continue
        content, shape = tensor.tobytes(), tuple(tensor.shape)
        if (key := hashlib.sha256(content).digest()) not in offsets:
            data.write(bytes(-data.tell() % _ALIGNMENT))
            offsets[key] = data.tell()
            data.write(content)
        value.const_value = ir.ExternalTensor(
            onnx_weights.DATA, offsets[key], len(content), tensor.dtype, shape=tensor.shape, name=name
        )
        if int(tensor.dtype) in onnx_weights.DTYPES:
            moved[name] = onnx_weights.Weight(offsets[key], int(tensor.dtype), shape)
    return moved
