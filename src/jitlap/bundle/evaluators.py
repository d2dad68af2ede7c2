"""Runs a workload, or one of its exports, with none of the compilers under test."""

import tempfile
from pathlib import Path

from jitlap.worker.backend import Backend, Setup
from jitlap.worker.bundle import Bundle
from jitlap.worker.outputs import Saver
from jitlap.worker.program import program_for


def evaluate(bundle: Bundle, graph: str, held_out: bool, folder: Path) -> list[int]:
    bundle = bundle.for_graph(graph)
    with tempfile.TemporaryDirectory() as scratch:
        backend = _evaluator(bundle, graph, Path(scratch))
        backend.load(bundle)
        inputs = bundle.on_held_out() if held_out else bundle
        program_for(bundle, backend).observe(saver := Saver(inputs, backend, folder), inputs)
    return saver.counts


def _evaluator(bundle: Bundle, graph: str, scratch: Path) -> Backend:
    """Imported on demand, since each needs a framework of its own."""
    setup = Setup("cpu", bundle.recipe.precision, 1, {}, scratch)
    if graph == "module":
        from jitlap.backends.pytorch.eager import Eager

        return Eager(setup)
    if graph == "onnx":
        from jitlap.bundle.onnx_files.onnx_evaluator import OnnxReference

        return OnnxReference(setup)
    if graph == "stablehlo":
        from jitlap.bundle.mlir_files.stablehlo_evaluator import Interpreter

        if Interpreter.can_take(bundle):
            return Interpreter(setup)
    from jitlap.bundle.mlir_files.from_mlir import unoptimised

    return unoptimised(bundle, scratch)
