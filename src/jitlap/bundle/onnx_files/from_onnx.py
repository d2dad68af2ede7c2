"""Makes the bundle of an ONNX file."""

import contextlib
import importlib
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from jitlap.bundle import file_reference, given, references
from jitlap.bundle.given import UserTensors
from jitlap.bundle.onnx_files.onnx_evaluator import Evaluator
from jitlap.bundle.onnx_files.onnx_oracle import OnnxOracle
from jitlap.bundle.quantised import onnx_files
from jitlap.bundle.watcher import Watcher
from jitlap.worker import arrays
from jitlap.worker.arrays import Array, ArrayFile
from jitlap.worker.bundle import LAYERS, Bundle, Recipe, Reference, StageSpec, output_path
from jitlap.worker.errors import Failed, Unsupported, suggest
from jitlap.worker.precisions import PRECISION_OF_ONNX
from jitlap.worker.protocol import Announce

_LENGTHS = re.compile(r"(^|[_.])(len|lens|length|lengths)$|Lengths?$")
_PASSED = re.compile(r"FLOAT|DOUBLE|B?FLOAT16|U?INT(8|16|32|64)|BOOL")
_RANDOM = re.compile(r"Random(Normal|Uniform)(Like)?|Bernoulli|Multinomial")
_COPIES = 6  # of the file's size, that the evaluators hold between them


def preload() -> None:
    """The oracle would load these on its first pass."""
    importlib.import_module("onnx.reference.ops").load_op("", "Relu", 14)
    with contextlib.suppress(ImportError):
        importlib.import_module("jitlap.backends.onnxruntime.adapter")


def build(recipe: Recipe, folder: Path, announce: Announce, watcher: Watcher, fp64_bytes: int) -> None:
    assert recipe.file is not None
    model = _read(Path(recipe.file), watcher)
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    for value in [value for value in graph.input if value.name in weights]:  # old exporters list weights as inputs
        graph.input.remove(value)
    model.ir_version = max(model.ir_version, 4)
    for value in [*graph.input, *graph.output]:
        kind = onnx.TensorProto.DataType.Name(value.type.tensor_type.elem_type)
        if not value.type.HasField("tensor_type") or not _PASSED.fullmatch(kind):
            what = f"holds {kind.lower()}" if value.type.HasField("tensor_type") else "is not a tensor"
            raise Unsupported(f"{value.name} {what}, and jitlap passes only tensors of plain real numbers")
    quantised = onnx_files.recognised(model, list(_nodes(model)))
    file_reference.require_precision(
        quantised.scheme if quantised and recipe.quantise else precision_of(graph), recipe, "an ONNX"
    )

    stage = _stage(graph)
    bundle = Bundle(folder, recipe, [stage], Reference("", recipe.precision, has_eager=False, calls=[stage.name]))
    tensors = given.inputs(recipe)
    own = tensors.assign([(stage.name, name) for name in stage.inputs], "input")
    bundle.notes += _fix_dimensions(graph, recipe.params, tensors, {name: own[_, name] for _, name in own})
    file_reference.save_inputs(bundle, _seeded(graph), tensors, own)
    is_random = _is_random(model, dict(zip(stage.inputs, bundle.inputs(stage), strict=True)))
    bundle.reference = replace(bundle.reference, unchecked=file_reference.RANDOM if is_random else None)
    path, bundle.quantised = _save(model, bundle), quantised
    fits = _COPIES * bundle.weight_bytes * (8 if quantised else 1) < fp64_bytes

    announce("build", "running the file to build its reference")
    file_reference.complete(
        bundle, lambda: OnnxOracle(onnx.load(path, format="protobuf"), bundle, announce, fits), announce, fp64_bytes
    )
    # Ahead-of-time compilers need the outputs' shapes as well, and now they are known.
    for index, value in enumerate(() if is_random else graph.output):
        shape = ArrayFile(output_path(folder / "reference", 0, index)).shape
        value.CopyFrom(onnx.helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, shape))
    path.write_bytes(model.SerializeToString())
    bundle.write()
    if bundle.rule == "int8" and not (bundle.reference.unchecked or bundle.reference.quantises):
        _add_layers(bundle, onnx.load(path, format="protobuf"), announce)


def _stage(graph: Any) -> StageSpec:
    return StageSpec("main", [value.name for value in graph.input], [value.name for value in graph.output])


def _save(model: Any, bundle: Bundle) -> Path:
    (path := bundle.graph_path("onnx", bundle.stages[0])).parent.mkdir(parents=True)
    # onnx refuses a name that a file in the working directory has, so this is none that a user's model would have.
    onnx.save(model, path, save_as_external_data=True, location="jitlap-weights.data")
    bundle.weight_bytes = sum(file.stat().st_size for file in path.parent.iterdir())
    return path


def _add_layers(whole: Bundle, model: Any, announce: Announce) -> None:
    inputs = whole.inputs(whole.stages[0])
    model, cuts = onnx_files.in_layers(model, Evaluator(model, is_wide=False).every_value(inputs)[0])
    if cuts:
        stage = _stage(model.graph)
        recipe = replace(whole.recipe, inputs=None, expected=None, reference=None)
        reference = Reference("", recipe.precision, has_eager=False, calls=[stage.name])
        bundle = Bundle(whole.folder / LAYERS, recipe, [stage], reference, quantised=whole.quantised, not_varied=[])
        for index, array in enumerate([*inputs, *cuts]):
            arrays.save(bundle.input_path(stage, index), array)
        model = onnx.load(_save(model, bundle), format="protobuf")
        references.complete_layers(bundle, OnnxOracle(model, bundle, announce, fits=True))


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
        mend = given.lfs_advice(path) or "Export it again, with its data beside it"
        raise Failed(f"{path.name} cannot be read as ONNX ({error}). {mend}") from error
    if not model.graph.output:
        raise Failed(f"{path.name} holds no ONNX graph with outputs. Export it again")
    return model


def precision_of(graph: Any) -> str | None:
    """The floating-point type of most of the weights or, with none, of the inputs."""
    sizes: Counter[int] = Counter()
    for tensor in graph.initializer:
        sizes[tensor.data_type] += math.prod(tensor.dims)
    kinds = [kind for kind, _ in sizes.most_common()] + [value.type.tensor_type.elem_type for value in graph.input]
    return next((PRECISION_OF_ONNX[kind] for kind in kinds if kind in PRECISION_OF_ONNX), None)


def _nodes(model: Any) -> Iterator[Any]:
    """Those of subgraphs and functions too."""
    waiting = [model.graph, *model.functions]
    while waiting:
        for node in waiting.pop().node:
            yield node
            waiting += [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _is_random(model: Any, inputs: dict[str, Array]) -> bool:
    """Dropout is, unless it is known to be off."""
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in _nodes(model) if node.op_type == "Constant"}

    def is_zero(name: str) -> bool:
        if name in constants and constants[name].data_type:
            return not onnx.numpy_helper.to_array(constants[name]).any()
        return name in inputs and not inputs[name].any()

    return any(
        _RANDOM.fullmatch(node.op_type)
        or (node.op_type == "Dropout" and any(node.input[2:]) and not any(map(is_zero, node.input[1:])))
        for node in _nodes(model)
    )


def _fix_dimensions(graph: Any, params: dict[str, Any], tensors: UserTensors, own: dict[str, Array]) -> list[str]:
    """Sizes each symbolic dimension by the user's `own` tensors or its param. Returns notes on any default."""
    open_dimensions: dict[str, list[Any]] = {}
    batches, measured = set(), dict[object, int]()
    for value in graph.input:
        kind, tensor = value.type.tensor_type, own.get(value.name)
        if not kind.HasField("shape"):
            if tensor is None:
                raise Failed(
                    f"input {value.name} has no declared shape. Give it with inputs, or export the file with shapes"
                )
            value.CopyFrom(onnx.helper.make_tensor_value_info(value.name, kind.elem_type, tensor.shape))
        dimensions = value.type.tensor_type.shape.dim
        if tensor is not None and tensor.ndim != len(dimensions):
            raise tensors.misshapen(
                value.name, tensor, [axis.dim_param or axis.dim_value or "?" for axis in dimensions]
            )
        for axis, dimension in enumerate(dimensions):
            if not dimension.HasField("dim_value") or dimension.dim_value < 0:
                name = dimension.dim_param or f"{value.name}_{axis}"
                open_dimensions.setdefault(name, []).append(dimension)
                if tensor is not None:
                    measured[id(dimension)] = measured[name] = tensor.shape[axis]
                if "batch" in name.lower() or (axis == 0 and len(dimensions) > 1 and name in ("N", f"{value.name}_0")):
                    batches.add(name)
    for name, size in params.items():
        if name not in open_dimensions and not (name == "batch" and batches):
            raise Failed(f"param.{name} is not a symbolic dimension of this file. {suggest(name, open_dimensions)}")
        if isinstance(size, bool) or not isinstance(size, int) or size < 1:
            raise Failed(f"param.{name} is {size!r}. Set it to a whole number from 1 up")
    asked = (dict.fromkeys(batches, params["batch"]) if "batch" in params else {}) | params
    if clash := next((name for name in asked if measured.get(name, asked[name]) != asked[name]), None):
        raise Failed(
            f"dimension {clash} is {measured[clash]} in {tensors.source}, and {asked[clash]} by its param. Remove that"
        )
    sizes = dict.fromkeys(batches, 1) | measured | asked
    if unset := [name for name in open_dimensions if name not in sizes]:
        flags = " ".join(f"--set param.{name}=SIZE" for name in unset)
        raise Failed(f"the file has symbolic dimensions with no size. Add {flags}")
    for name, dimensions in open_dimensions.items():
        for dimension in dimensions:
            dimension.dim_value = sizes.get(id(dimension), sizes[name])  # files reuse a name for unlike sizes
    del graph.value_info[:]  # compilers infer these again, now with numbers
    defaulted = [] if "batch" in params else sorted(batches - set(params) - set(measured))
    return [f"dimension {name} is 1; param.{name} sets it" for name in defaulted]


def _seeded(graph: Any) -> list[Array]:
    generator = np.random.default_rng(0)
    return [_example(graph, value, generator) for value in graph.input]


def _shape(value: Any) -> tuple[int, ...]:
    return tuple(dimension.dim_value for dimension in value.type.tensor_type.shape.dim)


def _example(graph: Any, value: Any, generator: np.random.Generator) -> Array:
    """Normal values for floats. Masks are ones, lengths are full, and other integers are valid indices."""
    shape = _shape(value)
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
    boxed = {node.input[0] for node in graph.node if node.op_type == "RoiAlign" and node.input[2] == value.name}
    rows += [_shape(other)[0] for other in graph.input if other.name in boxed]
    values = generator.integers(0, min(rows, default=256 if dtype == np.uint8 else 2), shape)
    if _LENGTHS.search(value.name) and len(shape) == 1 and not rows:
        values = np.full(shape, _length(graph, shape[0]))
    return np.asarray(values).astype(dtype)


def _length(graph: Any, batch: int) -> int:
    """Of the sequences in the first input that has a batch of them: the batch comes first, or else second."""
    shapes = [shape for shape in map(_shape, graph.input) if len(shape) > 1]
    lengths = [shape[1] for shape in shapes if shape[0] == batch] + [shape[0] for shape in shapes if shape[1] == batch]
    return next(iter(lengths), 1)
