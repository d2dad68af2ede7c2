"""Builds a bundle in the test's own process, which spares each one the import of PyTorch and transformers."""

import tempfile
from pathlib import Path

from jitlap.measure.model import checks
from jitlap.suite import workloads
from jitlap.worker import arrays
from jitlap.worker.bundle import Bundle, Recipe, output_path


def bundle(folder, workload, precision="fp32", data=None, **params):
    """`data` has the settings `inputs`, `expected` and `reference`."""
    import torch

    from jitlap.bundle.mlir_files import from_mlir
    from jitlap.bundle.onnx_files import from_onnx
    from jitlap.bundle.pytorch import from_torch

    origin, place = workloads.resolve(workload, folder), Path(tempfile.mkdtemp(dir=folder))
    named = {key: str(folder / name) for key, name in (data or {}).items()}
    recipe = Recipe(origin.function, origin.file, origin.args, params, precision, **named)
    with torch.enable_grad():
        if recipe.file_kind == "onnx":
            from_onnx.build(recipe, place, lambda *_: None, set(), fp64_bytes=10**9)
        else:
            (from_mlir if recipe.file_kind else from_torch).build(recipe, place, lambda *_: None, fp64_bytes=10**9)
    return Bundle.read(place)


def inputs(built):
    return [built.input(stage, index) for stage in built.stages for index in range(len(stage.inputs))]


def verdict(built, *outputs):
    """The status and the reason that a program would get for these outputs of its one call."""
    folder = Path(tempfile.mkdtemp(dir=built.folder))
    for index, output in enumerate(outputs):
        arrays.save(output_path(folder, 0, index), output)
    check = checks.check(built, folder, [len(outputs)], None)
    return "wrong" if check.problem else "unchecked" if check.doubt else "ok", check.problem or check.doubt


def reference(built, name, call=-1):
    return arrays.load(built.output(built.tensors / "reference", call % len(built.reference.calls), name))
