"""Gives an ONNX graph's inputs their sizes, and seeded values."""

import re
from typing import Any

import numpy as np
import onnx

from jitlap.bundle.given import UserTensors
from jitlap.worker.arrays import Array
from jitlap.worker.errors import Failed, suggest

_LENGTHS = re.compile(r"(^|[_.])(len|lens|length|lengths)$|Lengths?$")


def fix_dimensions(graph: Any, params: dict[str, Any], given: UserTensors, own: dict[str, Array]) -> list[str]:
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
            raise given.misshapen(value.name, tensor, [axis.dim_param or axis.dim_value or "?" for axis in dimensions])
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
            f"dimension {clash} is {measured[clash]} in {given.source}, and {asked[clash]} by its param. Remove that"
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


def seeded(graph: Any) -> list[Array]:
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
