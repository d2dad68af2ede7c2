"""Makes the bundle of a .mlir or .hlo file, whose reference is its own compiler with optimisation off."""

import math
import re
import shutil
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from jitlap.analysis.correctness.vacuity import Lineage
from jitlap.bundle import file_reference, given, references
from jitlap.bundle.given import TensorKey, UserTensors
from jitlap.bundle.mlir_files import mlir_file
from jitlap.worker import arrays, resources
from jitlap.worker.backend import Backend, Setup
from jitlap.worker.bundle import Bundle, Recipe, Reference, StageSpec
from jitlap.worker.errors import Failed
from jitlap.worker.outputs import Saver
from jitlap.worker.precisions import PRECISION_OF_DTYPE
from jitlap.worker.program import Program
from jitlap.worker.protocol import Announce

_RANDOM = re.compile(r"\.rng\b|rng_bit_generator\b.*DEFAULT|aten\.(rand|bernoulli|multinomial|normal|uniform)")
_QUANTISING = re.compile(r"!quant\.|uniform_(de)?quantize|linalg\.quantized_|linalg\.\w+_q\b|aten\.\w*quantize")
_SQUASHING = re.compile(r"\.(tanh|logistic|sigmoid|softmax|exponential|exp|clamp|erf)\b")
_NARROW_ARITHMETIC = re.compile(r"^\s*%(?!.*\.(convert|extf|constant)\b).*(f32|f16)\b", re.M)
_INTEGER_DIVISION = re.compile(r"\.(divide|remainder)\b.*[x<]u?i\d+>|arith\.\w*(div|rem)[su]i")
_PARAMETER = re.compile(r'#(?:flow|stream)\.parameter\.named<(?:"[^"]*"::)?"([^"]*)"[^>]*> : (tensor<[^>]*>)')
PLAIN_XLA = {"xla_backend_optimization_level": 0, "xla_disable_hlo_passes": "algsimp,fusion"}
_PLAIN_IREE = {
    "iree-opt-level": "O0",
    "iree-opt-data-tiling": False,
    "iree-global-opt-use-im2col-for-convs": False,
    "iree-llvmcpu-target-cpu": "generic",
}


def build(recipe: Recipe, folder: Path, announce: Announce, fp64_bytes: int, encoding: str | None = None) -> None:
    assert recipe.file is not None
    module = mlir_file.read(Path(recipe.file), encoding)
    resources.need_room(sum(math.prod(shape) * dtype.itemsize for shape, dtype in module.inputs), "the file's input")
    file_reference.require_precision(_precision(module.inputs) or _precision(module.outputs), recipe, "an MLIR or HLO")

    outputs = ["output"] if len(module.outputs) == 1 else [str(index) for index in range(len(module.outputs))]
    stage = StageSpec("main", [f"arg{index}" for index in range(len(module.inputs))], outputs)
    name, title = ("xla", "XLA") if module.is_stablehlo else ("iree", "IREE")
    is_double = "f64>" in module.text and not _NARROW_ARITHMETIC.search(module.text)
    reference = Reference(
        f"{name} with optimisation off",
        "fp64" if is_double else recipe.precision,
        has_eager=False,
        calls=[stage.name],
        unchecked=file_reference.RANDOM if _RANDOM.search(module.text) else None,
        quantises=bool(_QUANTISING.search(module.text)),
    )
    bundle = Bundle(folder, recipe, [stage], reference, is_for_iree=not module.is_stablehlo)
    if not recipe.reference:
        bundle.notes.append(f"the reference is {title} with optimisation off")
    if module.donated:
        bundle.notes.append("the file's arguments are not donated, so an update in place becomes a copy")
    text, tensors = _with_parameters(module.text, given.inputs(recipe))
    tensors = replace(tensors, tensors={module.aliases.get(key, key): array for key, array in tensors.tensors.items()})
    own = tensors.assign([(stage.name, name) for name in stage.inputs], "input")
    generator, seeded = np.random.default_rng(0), []
    for index, (shape, dtype) in enumerate(module.inputs):
        values = generator.standard_normal(shape) if arrays.is_float(dtype) else generator.integers(0, 2, shape)
        if dtype.kind in "iu" and not shape and (stage.name, stage.inputs[index]) not in own:
            bundle.notes.append(f"argument {index}, an integer, is 1")
            values = np.array(1)
        seeded.append(arrays.narrow(np.asarray(values), dtype))
    file_reference.save_inputs(bundle, seeded, tensors, own)
    (path := bundle.graph_path("mlir", stage)).parent.mkdir()
    path.write_text(text, "utf-8")

    announce("build", f"running the file on {title} to build its reference")
    with tempfile.TemporaryDirectory() as scratch:
        file_reference.complete(bundle, lambda: _Oracle(bundle, module.text, Path(scratch)), announce, fp64_bytes)
    bundle.write()


class _Oracle:
    def __init__(self, bundle: Bundle, text: str, scratch: Path) -> None:
        self._first, self._text = bundle, text
        self._backend = unoptimised(bundle, scratch)
        self._backend.load(bundle)
        self._program = Program(bundle, self._backend)

    def attempt(self, bundle: Bundle, folder: Path) -> list[str]:
        (stage,) = bundle.stages
        if bundle.is_held_out and _INTEGER_DIVISION.search(self._text):  # by zero, which raises nothing here
            pairs = zip(self._first.inputs(stage), bundle.inputs(stage), strict=True)
            if any(was.dtype.kind in "iu" and was.all() and not now.all() for was, now in pairs):
                raise Failed("an integer may be a divisor, and has become zero")
        shutil.rmtree(folder, ignore_errors=True)
        self._program.observe(Saver(bundle, self._backend, folder), bundle)
        return [stage.name]

    def refer(self, bundle: Bundle) -> dict[TensorKey, Lineage]:
        references.adopt(bundle)
        (stage,), lineage = bundle.stages, Lineage(is_squashed=bool(_SQUASHING.search(self._text)))
        return {(stage.name, name): lineage for name in stage.outputs}


def unoptimised(bundle: Bundle, scratch: Path) -> Backend:
    """XLA, or IREE for the dialects that XLA lacks."""
    threads, precision = len(resources.allowed_cpus()), bundle.recipe.precision
    if bundle.is_for_iree:
        from jitlap.backends.iree.adapter import Iree

        return Iree(Setup("cpu", precision, threads, _PLAIN_IREE, scratch))
    from jitlap.backends.xla import Xla

    return Xla(Setup("cpu", precision, threads, PLAIN_XLA, scratch))


def _with_parameters(text: str, tensors: UserTensors) -> tuple[str, UserTensors]:
    """IREE's exporters leave weights out of a module, as named parameters. The user's tensors become its constants."""
    used = set()

    def filled(match: re.Match[str]) -> str:
        name, (shape, dtype) = match[1], mlir_file.tensor_type(match[2])
        if (tensor := tensors.tensors.get(name)) is None:
            raise Failed(f"the file leaves out its weight {name!r}. Give the weights with --set inputs=FILE")
        if tensor.shape != shape:
            raise tensors.misshapen(name, tensor, shape)
        used.add(name)
        return f'dense<"0x{tensors.typed(name, tensor, dtype).tobytes().hex()}"> : {match[2]}'

    text = _PARAMETER.sub(filled, text)
    return text, replace(tensors, tensors={name: array for name, array in tensors.tensors.items() if name not in used})


def _precision(tensors: list[mlir_file.Tensor]) -> str | None:
    """The floating-point type of most of the elements."""
    sizes: Counter[str] = Counter()
    for shape, dtype in tensors:
        sizes[arrays.dtype_name(dtype)] += math.prod(shape)
    return next((PRECISION_OF_DTYPE[name] for name, _ in sizes.most_common() if name in PRECISION_OF_DTYPE), None)
