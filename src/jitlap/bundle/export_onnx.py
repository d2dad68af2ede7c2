"""Exports a workload's stages to ONNX."""

from pathlib import Path

import onnxscript  # noqa: F401  (the exporter needs it, and reports its absence only after tracing the model)
import torch

from jitlap.backends import torch_model
from jitlap.worker.bundle import Bundle
from jitlap.worker.workload import Workload


def export(workload: Workload, bundle: Bundle, folder: Path) -> None:
    for stage in bundle.stages:
        with torch.no_grad():
            program = torch.onnx.export(
                torch_model.FlatModule(workload.stages[stage.name]),
                torch_model.example_inputs(bundle, stage),
                dynamo=True,
                verbose=False,
                input_names=[f"jitlap_input_{index}" for index in range(len(stage.inputs))],
                # Convolution and pooling take bf16 only from opset 22 on.
                opset_version=22 if bundle.recipe.precision == "bf16" else 20,
            )
        program.save(folder / bundle.graph_path("onnx", stage).name, external_data=True)
