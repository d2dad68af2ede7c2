"""Makes the bundle of an ONNX file: fixes its symbolic dimensions, seeds its inputs, and runs it unoptimised."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from jitlap.backends.onnxruntime import OnnxRuntime
from jitlap.bundle import file_reference
from jitlap.bundle.watcher import Watcher
from jitlap.worker import arrays
from jitlap.worker.arrays import Array, ArrayFile
from jitlap.worker.backend import Setup
from jitlap.worker.bundle import Bundle, Recipe, Reference, StageSpec, output_path
from jitlap.worker.errors import Failed, Unsupported, suggest
from jitlap.worker.protocol import Announce

_PRECISIONS = {onnx.TensorProto.FLOAT: "fp32", onnx.TensorProto.FLOAT16: "fp16", onnx.TensorProto.BFLOAT16: "bf16"}


def build(recipe: Recipe, folder: Path, announce: Announce, watcher: Watcher) -> None:
    assert recipe.file is not None
    model = _read(Path(recipe.file), watcher)
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    for value in [value for value in graph.input if value.name in weights]:  # old exporters list weights as inputs
        graph.input.remove(value)
    model.ir_version = max(model.ir_version, 4)
    for value in [*graph.input, *graph.output]:
        if not value.type.HasField("tensor_type") or value.type.tensor_type.elem_type == onnx.TensorProto.STRING:
            raise Unsupported(f"{value.name} is not a tensor of numbers, and jitlap passes nothing else")
    file_reference.require_precision(_precision(graph), recipe, "an ONNX")
    precision = recipe.precision

    stage = StageSpec("main", [value.name for value in graph.input], [value.name for value in graph.output])
    source = "onnxruntime with optimisation off"
    bundle = Bundle(folder, recipe, [stage], Reference(source, precision, has_eager=False, calls=[stage.name]))
    bundle.notes += ["the reference is ONNX Runtime with optimisation off", *_fix_dimensions(graph, recipe.params)]
    generator = np.random.default_rng(0)
    for index, value in enumerate(graph.input):
        arrays.save(bundle.input_path(stage, index), _example(graph, value, generator))
    path = bundle.graph_path("onnx", stage)
    path.parent.mkdir()
    # onnx refuses a name that a file in the working directory has, so this is none that a user's model would have.
    onnx.save(model, path, save_as_external_data=True, location="jitlap-weights.data")

    announce("build", "running the file on ONNX Runtime to build its reference")
    backend = OnnxRuntime(Setup("cpu", precision, 0, {"graph_optimization_level": "ORT_DISABLE_ALL"}, folder))
    file_reference.save(bundle, backend)
    # Ahead-of-time compilers need the outputs' shapes as well, and now they are known.
    for index, value in enumerate(graph.output):
        shape = ArrayFile(output_path(folder / "reference", 0, index)).shape
        value.CopyFrom(onnx.helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, shape))
    path.write_bytes(model.SerializeToString())
    bundle.write()


def _read(path: Path, watcher: Watcher) -> Any:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        for tensor in model.graph.initializer:
            for entry in tensor.external_data:
                if entry.key == "location":
                    watcher.add(path.parent / entry.value)
        onnx.load_external_data_for_model(model, str(path.parent))
    except MemoryError:
        raise
    except Exception as error:
        with path.open("rb") as file:
            pointer = file.read(40).startswith(b"version https://git-lfs")
        mend = "It is a Git LFS pointer: run git lfs pull" if pointer else "Export it again, with its data beside it"
        raise Failed(f"{path.name} cannot be read as ONNX ({error}). {mend}") from error
    if not model.graph.output:
        raise Failed(f"{path.name} holds no ONNX graph with outputs. Export it again")
    return model


def _precision(graph: Any) -> str | None:
    """The floating-point type of most of the weights or, with none, of the inputs."""
    sizes: Counter[int] = Counter()
    for tensor in graph.initializer:
        sizes[tensor.data_type] += math.prod(tensor.dims)
    kinds = [kind for kind, _ in sizes.most_common()] + [value.type.tensor_type.elem_type for value in graph.input]
    return next((_PRECISIONS[kind] for kind in kinds if kind in _PRECISIONS), None)


def _fix_dimensions(graph: Any, params: dict[str, Any]) -> list[str]:
    """Gives each symbolic dimension its param's value. Returns notes on the ones that took a default."""
    open_dimensions: dict[str, list[Any]] = {}
    batches = set()
    for value in graph.input:
        if not value.type.tensor_type.HasField("shape"):
            raise Failed(f"input {value.name} has no declared shape. Export the file again with its shapes")
        dimensions = value.type.tensor_type.shape.dim
        for axis, dimension in enumerate(dimensions):
            if not dimension.HasField("dim_value") or dimension.dim_value < 0:
                name = dimension.dim_param or f"{value.name}_{axis}"
                open_dimensions.setdefault(name, []).append(dimension)
                if "batch" in name.lower() or (axis == 0 and len(dimensions) > 1 and name in ("N", f"{value.name}_0")):
                    batches.add(name)
    for name, size in params.items():
        if name not in open_dimensions and not (name == "batch" and batches):
            raise Failed(f"param.{name} is not a symbolic dimension of this file. {suggest(name, open_dimensions)}")
        if isinstance(size, bool) or not isinstance(size, int) or size < 1:
            raise Failed(f"param.{name} is {size!r}. Set it to a whole number from 1 up")
    sizes = dict.fromkeys(batches, params.get("batch", 1)) | params
    if unset := [name for name in open_dimensions if name not in sizes]:
        flags = " ".join(f"--set param.{name}=SIZE" for name in unset)
        raise Failed(f"the file has symbolic dimensions with no size. Add {flags}")
    for name, dimensions in open_dimensions.items():
        for dimension in dimensions:
            dimension.dim_value = sizes[name]
    del graph.value_info[:]  # compilers infer these again, now with numbers
    defaulted = [] if "batch" in params else sorted(batches - set(params))
    return [f"dimension {name} is 1; param.{name} sets it" for name in defaulted]


def _example(graph: Any, value: Any, generator: np.random.Generator) -> Array:
    """Normal values for floats. Masks are ones, and other integers are valid indices."""
    shape = tuple(dimension.dim_value for dimension in value.type.tensor_type.shape.dim)
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))
    if "mask" in value.name.lower():
        return np.ones(shape, dtype)
    if dtype.kind not in "iub":
        return np.asarray(generator.standard_normal(shape)).astype(dtype)
    tables = {tensor.name: tensor.dims for tensor in graph.initializer}
    rows = [
        tables[node.input[0]][next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 0)]
        for node in graph.node
        if node.op_type == "Gather" and node.input[1] == value.name and node.input[0] in tables
    ]
    return np.asarray(generator.integers(0, min(rows, default=256 if dtype == np.uint8 else 2), shape)).astype(dtype)
