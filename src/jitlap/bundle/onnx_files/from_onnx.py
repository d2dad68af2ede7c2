"""Makes the bundle of an ONNX file."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from jitlap.bundle import file_reference, given
from jitlap.bundle.onnx_files import onnx_inputs
from jitlap.bundle.onnx_files.onnx_oracle import OnnxOracle
from jitlap.bundle.watcher import Watcher
from jitlap.worker.arrays import Array, ArrayFile
from jitlap.worker.bundle import Bundle, Recipe, Reference, StageSpec, output_path
from jitlap.worker.errors import Failed, Unsupported
from jitlap.worker.precisions import PRECISION_OF_ONNX
from jitlap.worker.protocol import Announce

_PASSED = re.compile(r"FLOAT|DOUBLE|B?FLOAT16|U?INT(8|16|32|64)|BOOL")
_RANDOM = re.compile(r"Random(Normal|Uniform)(Like)?|Bernoulli|Multinomial")
_QUANTISING = re.compile(r"[Qq]uantize|^Q[A-Z]|Integer|NBits|Bnb4")
_COPIES = 6  # of the file's size, that the evaluators hold between them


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
    file_reference.require_precision(precision_of(graph), recipe, "an ONNX")

    stage = StageSpec("main", [value.name for value in graph.input], [value.name for value in graph.output])
    bundle = Bundle(folder, recipe, [stage], Reference("", recipe.precision, has_eager=False, calls=[stage.name]))
    tensors = given.inputs(recipe)
    own = tensors.assign([(stage.name, name) for name in stage.inputs], "input")
    bundle.notes += onnx_inputs.fix_dimensions(graph, recipe.params, tensors, {name: own[_, name] for _, name in own})
    file_reference.save_inputs(bundle, onnx_inputs.seeded(graph), tensors, own)
    is_random = _is_random(model, {name: bundle.input(stage, index) for index, name in enumerate(stage.inputs)})
    bundle.reference = replace(
        bundle.reference,
        unchecked=file_reference.RANDOM if is_random else None,
        quantises=any(_QUANTISING.search(node.op_type) for node in _nodes(model)),
    )
    (path := bundle.graph_path("onnx", stage)).parent.mkdir()
    # onnx refuses a name that a file in the working directory has, so this is none that a user's model would have.
    onnx.save(model, path, save_as_external_data=True, location="jitlap-weights.data")
    fits = _COPIES * sum(file.stat().st_size for file in path.parent.iterdir()) < fp64_bytes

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
