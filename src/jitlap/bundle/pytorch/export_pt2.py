"""Exports a workload's stages with torch.export. Each file has the weights of its stage."""

from pathlib import Path

import torch

from jitlap.bundle.pytorch import export_dynamic
from jitlap.bundle.pytorch.export_module import example_inputs, exportable
from jitlap.worker.bundle import Bundle
from jitlap.worker.workload import Workload


def export(workload: Workload, bundle: Bundle, folder: Path) -> None:
    dynamic, served = export_dynamic.export(workload, bundle)
    if served:
        torch.export.save(dynamic, bundle.declare_dynamic(folder, "pt2", served))
    for stage in (stage for stage in bundle.stages if stage.name not in served):
        with torch.no_grad():
            program = torch.export.export(exportable(workload, bundle, stage), example_inputs(bundle, stage))
        torch.export.save(program, folder / bundle.graph_path("pt2", stage).name)
