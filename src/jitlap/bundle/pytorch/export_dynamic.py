"""One exported program for the shapes of a `vary`."""

import traceback
from typing import Any

import torch

from jitlap.analysis.correctness.accuracy import ceiling_of, distance
from jitlap.backends.pytorch import torch_model
from jitlap.bundle import shapes
from jitlap.bundle.pytorch.export_module import example_inputs, exportable
from jitlap.worker.arrays import ArrayFile
from jitlap.worker.bundle import Bundle, output_path
from jitlap.worker.workload import Workload


def export(workload: Workload, bundle: Bundle) -> tuple[Any, list[str]]:
    """The program, in which each axis that differs among the shapes is open, and the stages whose shapes it accepts.

    A branch on a shape leaves the other side's shapes out. A training step is traced at each shape.
    """
    if not bundle.recipe.vary or bundle.recipe.trains:
        return None, []
    largest, sizes = bundle.largest_stage, shapes.input_shapes(bundle)
    inputs = example_inputs(bundle, largest)
    axes = [
        {axis: torch.export.Dim.AUTO for axis, lengths in enumerate(zip(*own, strict=False)) if len(set(lengths)) > 1}
        for own in zip(*sizes, strict=True)
    ]
    axes += [{}] * (len(inputs) - len(axes))
    try:
        with torch.no_grad():
            program = torch.export.export(exportable(workload, bundle, largest), inputs, dynamic_shapes=(tuple(axes),))
    except Exception:
        traceback.print_exc()
        return None, []
    module = program.module()
    served = [stage.name for call, stage in enumerate(bundle.stages) if _serves(module, bundle, call)]
    return (program, served) if len(served) > 1 else (None, [])


def _serves(module: Any, bundle: Bundle, call: int) -> bool:
    """torch.export takes an open axis to be longer than 1, with no guard for that. So the outputs are compared."""
    try:
        with torch.no_grad():
            made = module(*example_inputs(bundle, bundle.stages[call]))
    except (AssertionError, RuntimeError, IndexError) as error:
        print("this shape gets a graph of its own:", error)
        return False
    folder = bundle.folder / ("eager" if bundle.reference.has_eager else "reference")
    return bool(bundle.reference.unchecked) or all(
        distance(torch_model.to_numpy(tensor), ArrayFile(output_path(folder, call, index))) < ceiling_of(bundle.rule)
        for index, tensor in enumerate(made)
    )
