"""The graph of an ONNX file, as text and as launches. Only a capture reads it, and so imports onnx."""

import ast
import hashlib
import math
import mmap
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jitlap.worker.kernels import SMALL, Flow, Launch, signature, tensor
from jitlap.worker.precisions import BF16, F16

# By TensorProto.DataType.
_TYPES = "? f32 u8 i8 u16 i16 i32 i64 string bool f16 f64 u32 u64 c64 c128 bf16".split()  # noqa: SIM905
_MOST_FUSED = 3
_NUMPY = {1: "<f4", 2: "u1", 3: "i1", 4: "<u2", 5: "<i2", 6: "<i4", 7: "<i8", 9: "?", 10: "<f2", 11: "<f8"}


@dataclass(frozen=True)
class Constant:
    type: str
    values: str | None  # if it is small
    digest: str | None  # if it is not


@dataclass(frozen=True)
class OnnxNode:
    name: str
    kind: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, str]
    layer: str | None


@dataclass(frozen=True)
class Graph:
    inputs: list[str]
    outputs: list[str]
    ops: list[OnnxNode]
    types: dict[str, str]
    constants: dict[str, Constant]

    def describe(self, name: str) -> str:
        """A value, without its name."""
        if (constant := self.constants.get(name)) is None:
            return self.types.get(name, "?") if name else "none"
        return f"{constant.type} {constant.values}" if constant.values else f"weight {constant.type}"

    def lines(self) -> list[str]:
        return self._lines(self.ops, lambda name: f"%{name}", remarks=True)

    def canonical(self) -> list[str]:
        """The same for graphs that differ only in their names, their order, and ops that do nothing."""
        makers = {name: op for op in self.ops for name in op.outputs if name}
        names: dict[str, str] = {}
        ordered: dict[int, OnnxNode] = {}
        seen, stack = set(), [(name, False) for name in reversed(self.outputs)]
        while stack:
            name, is_ready = stack.pop()
            if (op := makers.get(name)) and is_ready and op.kind != "Identity":
                ordered[id(op)] = op
            elif op and id(op) not in seen:
                seen.add(id(op))
                stack += [(name, True), *((source, False) for source in reversed(op.inputs))]

        def spell(name: str) -> str:
            while name in makers and makers[name].kind == "Identity":
                name = makers[name].inputs[0]
            return self._constant(name) if name in self.constants else names.setdefault(name, f"%v{len(names)}")

        return replace(self, types={})._lines(list(ordered.values()), spell, remarks=False)

    @property
    def outer(self) -> list[str]:
        """The values that a branch or a loop's body takes from the graph around it."""
        own = {"", *self.inputs, *self.constants, *(name for op in self.ops for name in op.outputs)}
        used = [*(name for op in self.ops for name in op.inputs), *self.outputs]
        return [name for name in dict.fromkeys(used) if name not in own]

    def _constant(self, name: str) -> str:
        return f"{self.describe(name)} {self.constants[name].digest or ''}".strip()

    def _lines(self, ops: list[OnnxNode], spell: Callable[[str], str], remarks: bool) -> list[str]:
        def used(name: str) -> str:
            return "none" if not name else self._constant(name) if name in self.constants else spell(name)

        def made(name: str) -> str:
            return used(name) + (f": {self.types[name]}" if name in self.types else "")

        lines = [f"input {made(name)}" for name in self.inputs]
        for op in ops:
            arguments = [*map(used, op.inputs), *(f"{key}={value}" for key, value in op.attributes.items())]
            remark = f"  // {op.layer}" if op.layer and remarks else ""
            lines.append(f"{', '.join(map(made, op.outputs))} = {op.kind}({', '.join(arguments)}){remark}")
        return [*lines, f"return {', '.join(map(used, self.outputs))}"]


def read(path: Path, weights_in: Sequence[Path] = ()) -> Graph:
    """Weights get their digests only if the folders of their files are given."""
    import onnx

    model = onnx.load(path, format="protobuf", load_external_data=False)
    return _Reader(weights_in or [path.parent], bool(weights_in)).graph(model.graph)


def _mapped(path: Path) -> memoryview:
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def digest(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


class _Reader:
    def __init__(self, folders: Sequence[Path], digests: bool) -> None:
        self._folders, self._digests = folders, digests

    def graph(self, graph: Any) -> Graph:
        constants = {_text(weight.name): self._constant(weight) for weight in graph.initializer}
        types = {_text(value.name): _type(value) for value in [*graph.value_info, *graph.input, *graph.output]}
        types |= {name: constant.type for name, constant in constants.items()}
        inputs, outputs = ([_text(value.name) for value in values] for values in (graph.input, graph.output))
        fed = [name for name in inputs if name not in constants]
        return Graph(fed, outputs, [self._node(node) for node in graph.node], types, constants)

    def _node(self, node: Any) -> OnnxNode:
        name, inputs, attributes = _text(node.name), list(map(_text, node.input)), {}
        for attribute in sorted(node.attribute, key=lambda attribute: _text(attribute.name)):
            bodies = [self.graph(body) for body in _values(attribute, "g", "graphs")]
            attributes[_text(attribute.name)] = self._attribute(attribute, bodies)
            inputs += [value for body in bodies for value in body.outer]
        kind = ".".join(filter(None, [_text(node.domain), _text(node.op_type)]))
        return OnnxNode(name, kind, inputs, list(map(_text, node.output)), attributes, layer_of(node))

    def _attribute(self, attribute: Any, bodies: list[Graph]) -> str:
        """One value, or a list."""
        constants = map(self._constant, _values(attribute, "t", "tensors"))
        values = [
            *(str(np.float32(value)) for value in _values(attribute, "f", "floats")),
            *map(str, _values(attribute, "i", "ints")),
            *map(_text, _values(attribute, "s", "strings")),
            *(f"{constant.type} {constant.values or constant.digest or ''}".strip() for constant in constants),
            *("\n  ".join(["{", *body.canonical()]) + "\n}" for body in bodies),
        ]
        return values[0] if len(values) == 1 else f"[{','.join(values)}]"

    def _constant(self, proto: Any) -> Constant:
        kind, is_small = proto.data_type, math.prod(proto.dims) <= SMALL
        described = tensor(_type_name(kind), proto.dims)
        if not is_small:
            return Constant(described, None, digest(self._bytes(proto)) if self._digests else None)
        data = self._bytes(proto)
        values = map(str, np.frombuffer(data, _NUMPY[kind])) if kind in _NUMPY else [f"0x{bytes(data).hex()}"]
        return Constant(described, f"{{{', '.join(values)}}}", None)

    def _bytes(self, proto: Any) -> Any:
        """Stored references hold the digests of exactly these, whichever field a tensor keeps its values in."""
        if where := {entry.key: _text(entry.value) for entry in proto.external_data}:
            paths = [folder / where["location"] for folder in self._folders]
            start, whole = int(where.get("offset", 0)), _mapped(next(filter(Path.exists, paths), paths[0]))
            return whole[start : start + int(where.get("length", len(whole)))]
        if integers := proto.int32_data or proto.int64_data or proto.uint64_data:
            stored = "<u2" if proto.data_type in (F16.onnx, BF16.onnx) else _NUMPY.get(proto.data_type, "<i8")
            return np.array(integers, np.uint64 if proto.uint64_data else np.int64).astype(stored).tobytes()
        floats = np.array(proto.float_data, "<f4").tobytes() + np.array(proto.double_data, "<f8").tobytes()
        return proto.raw_data or floats or b"".join(proto.string_data)


def _values(attribute: Any, single: str, several: str) -> list[Any]:
    return [getattr(attribute, single)] if attribute.HasField(single) else list(getattr(attribute, several))


def _text(field: str | bytes) -> str:
    """protobuf gives bytes for a string that is not UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="backslashreplace")


def _type_name(kind: int) -> str:
    return _TYPES[kind] if kind < len(_TYPES) else f"type{kind}"


def _type(value: Any) -> str:
    described = value.type.tensor_type
    dims = [dim.dim_value if dim.HasField("dim_value") else "?" for dim in described.shape.dim]
    return tensor(_type_name(described.elem_type), dims if described.HasField("shape") else ["..."])


def layer_of(node: Any) -> str | None:
    """PyTorch's exporter lists the modules around a node. Its older one wrote them into the name, with slashes."""
    if node.op_type == "Conv" and (
        weight := re.fullmatch(r"(model\..+)\.weight", "".join(map(_text, node.input[1:2])))
    ):
        return module_path(weight[1])  # it would have the layer of a batch norm that was folded into it
    metadata = {entry.key: _text(entry.value) for entry in node.metadata_props}
    try:
        return module_path(ast.literal_eval(metadata["pkg.torch.onnx.name_scopes"])[-2])
    except (KeyError, IndexError, TypeError, ValueError, SyntaxError):
        return _text(node.name).rpartition("/")[0].strip("/").replace("/", ".") or None


def module_path(exported: str) -> str | None:
    """Without the wrapper that jitlap exports a stage in."""
    return None if exported == "model" else exported.removeprefix("model.") or None


def imported(path: Path) -> tuple[str, list[Launch]]:
    graph = read(path)
    return "\n".join(graph.lines()), launches(graph, Layers(graph))


class Layers:
    """Finds the layer of an op that a compiler has named after one of the graph's ops or values."""

    def __init__(self, graph: Graph) -> None:
        self._ops = {name: op for op in graph.ops for name in (*op.outputs, op.name) if name}

    def of(self, kind: str, *names: str) -> str | None:
        """A convolution is often named after the activation that was fused into it."""
        for name in names:
            name = re.sub(r"_nchwc(_token_\d+)?$|(\.0)+$", "", name)
            while name and name not in self._ops:
                name = name.rpartition("/")[0]
            fused = [self._ops[name]] if name else []
            for _ in range(_MOST_FUSED if kind in ("Conv", "Convolution") else 0):
                fused += [self._ops[source] for op in fused for source in op.inputs if source in self._ops]
            if layer := name and next((op for op in fused if op.kind == "Conv"), fused[0]).layer:
                return layer
        return None


def launches(graph: Graph, layers: Layers) -> list[Launch]:
    """An op's key is its position."""
    flow = Flow()
    for index, name in enumerate(graph.inputs):
        flow.add(Launch(f"input {index}", kind="input", shapes=graph.describe(name)), [], [name])
    ports: dict[str, str] = {}
    for position, op in enumerate(graph.ops):
        results = [graph.describe(name) for name in op.outputs if name]
        lines = [
            op.kind,
            *(f"  in {graph.describe(name)}{ports.get(name, '')}" for name in op.inputs),
            *(f"  {key} = {value}" for key, value in op.attributes.items()),
            *(f"  out {result}" for result in results),
        ]
        # Reshapes and the like have small constants, which say nothing of the work.
        sized = [name for name in op.inputs if name and not getattr(graph.constants.get(name), "values", None)]
        shapes = signature((graph.types.get(name, "?") for name in sized), results)
        name, layer = (
            op.kind.removeprefix("com.microsoft."),
            layers.of(op.kind.rpartition(".")[2].removeprefix("Fused"), op.name, *op.outputs),
        )
        weights = " ".join(
            filter(None, (graph.constants[value].digest for value in op.inputs if value in graph.constants))
        )
        launch = Launch(name, "\n".join(lines), shapes=shapes, layer=layer, detail=weights, key=position)
        flow.add(launch, op.inputs, op.outputs)
        ports |= {name: f", result {index}" for index, name in enumerate(op.outputs) if index}
    return flow.returning(
        graph.outputs, "\n".join(graph.describe(value) + ports.get(value, "") for value in graph.outputs)
    )
