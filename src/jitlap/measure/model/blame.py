"""Says whose fault a wrong or failed case is."""

from collections.abc import Callable
from dataclasses import replace

from jitlap.children.child import Fault
from jitlap.measure.model.checks import Check
from jitlap.record.result import Blame
from jitlap.worker.bundle import TORCH, Bundle

Evaluate = Callable[[str], Check | None]
"""Checks the module, or one kind of graph, as it runs with no compiler under test. None if it does not run so."""

_EXPORTERS = {
    "onnx": "PyTorch's ONNX exporter",
    "stablehlo": "the StableHLO exporter (torch.export and torchax)",
    "pt2": "torch.export",
}
_BY_PHASE: dict[str | None, Blame] = {"build": "workload", "reference": "workload", "export": "export"}


def of_wrong(fault: Fault, bundle: Bundle, graph: str, is_compiled: bool, evaluate: Evaluate) -> Fault:
    """Goes from the workload through its export to the compiler, and stops at the first that is wrong."""
    recipe = bundle.recipe
    if not is_compiled:
        return replace(fault, blame="workload")
    if recipe.reference or recipe.expected or recipe.inputs:  # otherwise the workload is its own reference
        if (own := evaluate(recipe.file_kind or "module")) is None:
            return fault
        if own.problem:
            message = f"the workload itself is wrong, with no compiler too: {fault.message}"
            return replace(fault, blame="workload", message=message)
    if not recipe.file_kind and bundle.framework == TORCH and graph in _EXPORTERS:
        if (exported := evaluate(graph)) is None:
            return fault
        if exported.problem:
            message = f"{_EXPORTERS[graph]} made a wrong graph, as an independent evaluator confirms: {fault.message}"
            return replace(fault, blame="export", message=message)
    return replace(fault, blame="compiler")


def of_failure(fault: Fault, is_compiled: bool) -> Blame | None:
    """By where it stopped. By the time that a compiler gets a model, the model has run without it."""
    if fault.phase in ("compile", "run"):
        return "compiler" if is_compiled else "workload"
    return _BY_PHASE.get(fault.phase)
