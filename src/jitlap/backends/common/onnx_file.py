"""Reads the graph of an ONNX file. A worker has no onnx package, and no use for a copy of the weights."""

from __future__ import annotations

import ast
import hashlib
import mmap
import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jitlap.worker.kernels import SMALL, tensor

# By TensorProto.DataType.
_TYPES = "? f32 u8 i8 u16 i16 i32 i64 string bool f16 f64 u32 u64 c64 c128 bf16".split()  # noqa: SIM905
_NUMPY = {1: "<f4", 2: "u1", 3: "i1", 4: "<u2", 5: "<i2", 6: "<i4", 7: "<i8", 9: "?", 10: "<f2", 11: "<f8"}


class _Message:
    """A protobuf message. The numbers of its fields are those in onnx.proto."""

    def __init__(self, data: memoryview) -> None:
        self.fields: dict[int, list[Any]] = defaultdict(list)
        at = 0
        while at < len(data):
            tag, at = _varint(data, at)
            if tag & 7 == 0:
                value, at = _varint(data, at)
                self.fields[tag >> 3].append(value)
            else:
                size, at = _varint(data, at) if tag & 7 == 2 else ({1: 8, 5: 4}[tag & 7], at)
                self.fields[tag >> 3].append(data[at : at + size])
                at += size

    def messages(self, number: int) -> list[_Message]:
        return [_Message(data) for data in self.fields[number]]

    def message(self, number: int) -> _Message:
        return _Message((self.fields[number] or [memoryview(b"")])[0])

    def texts(self, number: int) -> list[str]:
        return [str(data, "utf-8", "backslashreplace") for data in self.fields[number]]

    def text(self, number: int) -> str:
        return "".join(self.texts(number))

    def integers(self, number: int) -> Iterator[int]:
        for value in self.fields[number]:
            at = 0
            if isinstance(value, int):
                yield value
            while not isinstance(value, int) and at < len(value):  # packed
                one, at = _varint(value, at)
                yield one

    def floats(self, number: int) -> list[str]:
        return [str(value) for value in np.frombuffer(b"".join(self.fields[number]), "<f4")]

    def entries(self, number: int) -> dict[str, str]:
        return {entry.text(1): entry.text(2) for entry in self.messages(number)}


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
        if data[at - 1] < 128:
            return struct.unpack("<q", struct.pack("<Q", value))[0], at


@dataclass(frozen=True)
class Constant:
    type: str
    values: str | None  # if it is small
    digest: str | None  # if it is not


@dataclass(frozen=True)
class Op:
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
    ops: list[Op]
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
        ordered: dict[int, Op] = {}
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

    def _lines(self, ops: list[Op], spell: Callable[[str], str], remarks: bool) -> list[str]:
        def used(name: str) -> str:
            return "none" if not name else self._constant(name) if name in self.constants else spell(name)

        def made(name: str) -> str:
            return used(name) + (f": {self.types[name]}" if name in self.types else "")

        found = [f"input {made(name)}" for name in self.inputs]
        for op in ops:
            arguments = [*map(used, op.inputs), *(f"{key}={value}" for key, value in op.attributes.items())]
            remark = f"  // {op.layer}" if op.layer and remarks else ""
            found.append(f"{', '.join(map(made, op.outputs))} = {op.kind}({', '.join(arguments)}){remark}")
        return [*found, f"return {', '.join(map(used, self.outputs))}"]


def read(path: Path, weights_in: Sequence[Path] = ()) -> Graph:
    """Weights get their digests only if the folders of their files are given."""
    return _Reader(weights_in or [path.parent], bool(weights_in)).graph(_Message(_mapped(path)).message(7))


def _mapped(path: Path) -> memoryview:
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def digest(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


class _Reader:
    def __init__(self, folders: Sequence[Path], digests: bool) -> None:
        self._folders, self._digests = folders, digests

    def graph(self, graph: _Message) -> Graph:
        constants = {one.text(8): self._constant(one) for one in graph.messages(5)}
        inputs, outputs, others = (graph.messages(number) for number in (11, 12, 13))
        types = {value.text(1): _type(value) for value in [*others, *inputs, *outputs]}
        types |= {name: constant.type for name, constant in constants.items()}
        ops = [self._op(node) for node in graph.messages(1)]
        fed = [value.text(1) for value in inputs if value.text(1) not in constants]
        return Graph(fed, [value.text(1) for value in outputs], ops, types, constants)

    def _op(self, node: _Message) -> Op:
        kind = ".".join(filter(None, [node.text(7), node.text(4)]))
        told = sorted(node.messages(5), key=lambda attribute: attribute.text(1))
        bodies = [[self.graph(body) for number in (6, 11) for body in one.messages(number)] for one in told]
        attributes = {one.text(1): self._attribute(one, own) for one, own in zip(told, bodies, strict=True)}
        inputs = [*node.texts(1), *(name for own in bodies for body in own for name in body.outer)]
        return Op(node.text(3), kind, inputs, node.texts(2), attributes, _layer(node))

    def _attribute(self, attribute: _Message, bodies: list[Graph]) -> str:
        """One value, or a list."""
        constants = [self._constant(one) for number in (5, 10) for one in attribute.messages(number)]
        values = [
            *(value for number in (2, 7) for value in attribute.floats(number)),
            *(str(value) for number in (3, 8) for value in attribute.integers(number)),
            *(text for number in (4, 9) for text in attribute.texts(number)),
            *(f"{one.type} {one.values or one.digest or ''}".strip() for one in constants),
            *("\n  ".join(["{", *body.canonical()]) + "\n}" for body in bodies),
        ]
        return values[0] if len(values) == 1 else f"[{','.join(values)}]"

    def _constant(self, proto: _Message) -> Constant:
        (kind,), dims = proto.fields[2], list(proto.integers(1))
        described, is_small = tensor(_type_name(kind), dims), np.prod(dims, dtype=np.int64) <= SMALL
        if not is_small and not self._digests:
            return Constant(described, None, None)
        if where := proto.entries(13):
            paths = [folder / where["location"] for folder in self._folders]
            start, whole = int(where.get("offset", 0)), _mapped(next(filter(Path.exists, paths), paths[0]))
            data: Any = whole[start : start + int(where.get("length", len(whole)))]
        elif integers := [value for number in (5, 7, 11) for value in proto.integers(number)]:
            data = np.array(integers).astype("<u2" if kind in (10, 16) else _NUMPY.get(kind, "<i8")).tobytes()
        else:
            data = proto.fields[9][0] if proto.fields[9] else b"".join(x for n in (4, 6, 10) for x in proto.fields[n])
        if not is_small:
            return Constant(described, None, digest(data))
        values = map(str, np.frombuffer(data, _NUMPY[kind])) if kind in _NUMPY else [f"0x{bytes(data).hex()}"]
        return Constant(described, f"{{{', '.join(values)}}}", None)


def _type_name(kind: int) -> str:
    return _TYPES[kind] if kind < len(_TYPES) else f"type{kind}"


def _type(value: _Message) -> str:
    described = value.message(2).message(1)
    dims = [next(dim.integers(1), "?") for dim in described.message(2).messages(1)]
    return tensor(_type_name(next(described.integers(1), 0)), dims if described.fields[2] else ["..."])


def _layer(node: _Message) -> str | None:
    """PyTorch's exporter lists the modules around a node. Its older one wrote them into the name, with slashes."""
    if node.text(4) == "Conv" and (weight := re.fullmatch(r"(model\..+)\.weight", "".join(node.texts(1)[1:2]))):
        return module_path(weight[1])  # it would have the layer of a batch norm that was folded into it
    try:
        return module_path(ast.literal_eval(node.entries(9)["pkg.torch.onnx.name_scopes"])[-2])
    except (KeyError, IndexError, TypeError, ValueError, SyntaxError):
        return node.text(3).rpartition("/")[0].strip("/").replace("/", ".") or None


def module_path(exported: str) -> str | None:
    """Without the wrapper that jitlap exports a stage in."""
    return None if exported == "model" else exported.removeprefix("model.") or None
