"""Makes the bundle of a .mlir or .hlo file: seeds its inputs, and runs it unoptimised."""

import math
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from jitlap.bundle import file_reference, mlir_file
from jitlap.worker import arrays, resources
from jitlap.worker.backend import Backend, Setup
from jitlap.worker.bundle import Bundle, Recipe, Reference, StageSpec
from jitlap.worker.protocol import Announce

_PRECISIONS = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}
_PLAIN_XLA = {"xla_backend_optimization_level": 0, "xla_disable_hlo_passes": "algsimp,fusion"}
_PLAIN_IREE = {
    "iree-opt-level": "O0",
    "iree-opt-data-tiling": False,
    "iree-global-opt-use-im2col-for-convs": False,
    "iree-llvmcpu-target-cpu": "generic",
}


def build(recipe: Recipe, folder: Path, announce: Announce) -> None:
    assert recipe.file is not None
    module = mlir_file.read(Path(recipe.file))
    resources.need_room(sum(math.prod(shape) * dtype.itemsize for shape, dtype in module.inputs), "the file's input")
    file_reference.require_precision(_precision(module.inputs) or _precision(module.outputs), recipe, "an MLIR or HLO")

    outputs = ["output"] if len(module.outputs) == 1 else [str(index) for index in range(len(module.outputs))]
    stage = StageSpec("main", [f"arg{index}" for index in range(len(module.inputs))], outputs)
    name, title = ("xla", "XLA") if module.is_stablehlo else ("iree", "IREE")
    reference = Reference(f"{name} with optimisation off", recipe.precision, has_eager=False, calls=[stage.name])
    bundle = Bundle(folder, recipe, [stage], reference, is_for_iree=not module.is_stablehlo)
    bundle.notes.append(f"the reference is {title} with optimisation off")
    if module.donated:
        bundle.notes.append("the file's arguments are not donated, so an update in place becomes a copy")
    generator = np.random.default_rng(0)
    for index, (shape, dtype) in enumerate(module.inputs):
        values = generator.standard_normal(shape) if arrays.is_float(dtype) else generator.integers(0, 2, shape)
        if dtype.kind in "iu" and not shape:
            bundle.notes.append(f"argument {index}, an integer, is 1")
            values = np.array(1)
        arrays.save(bundle.input_path(stage, index), np.asarray(values).astype(arrays.untag(np.empty(0, dtype)).dtype))
    (path := bundle.graph_path("mlir", stage)).parent.mkdir()
    path.write_text(module.text, "utf-8")

    announce("build", f"running the file on {title} to build its reference")
    with tempfile.TemporaryDirectory() as scratch:
        file_reference.save(bundle, _plain(module.is_stablehlo, recipe.precision, Path(scratch)))
    bundle.write()


def _plain(is_stablehlo: bool, precision: str, scratch: Path) -> Backend:
    threads = len(resources.allowed_cpus())
    if is_stablehlo:
        from jitlap.backends.xla import Xla

        return Xla(Setup("cpu", precision, threads, _PLAIN_XLA, scratch))
    from jitlap.backends.iree import Iree

    return Iree(Setup("cpu", precision, threads, _PLAIN_IREE, scratch))


def _precision(tensors: list[mlir_file.Tensor]) -> str | None:
    """The floating-point type of most of the elements."""
    sizes: Counter[str] = Counter()
    for shape, dtype in tensors:
        sizes[arrays.dtype_name(dtype)] += math.prod(shape)
    return next((_PRECISIONS[name] for name, _ in sizes.most_common() if name in _PRECISIONS), None)
