"""XLA's HLO, as launches: one for each instruction of the entry computation that does any work."""

import math
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from jitlap.backends.common.onnx_file import digest
from jitlap.worker.kernels import Flow, Launch, signature

ELIDED = "{...}"

_HEADER = re.compile(r"(ENTRY )?(%\S+) .*\{")
_INSTRUCTION = re.compile(r"\s+(ROOT )?(%\S+) = (.*?) ([a-z][\w-]*)\((.*?)\)(, \w.*)?")
_METADATA = re.compile(r', metadata=\{(?:[^"}]|"(?:[^"\\]|\\.)*")*\}')
_NAME = re.compile(r"%[\w.-]+")
_FREE = ("tuple", "get-tuple-element", "bitcast")
_LIBRARY = ("custom-call", "dot", "convolution")
_WRAPPERS = ("call_exported", "XlaCallModule")
_LONGEST_LITERAL = 300
_MOST_PRINTED = 1_000_000


@dataclass(frozen=True)
class _Instruction:
    name: str
    type: str
    opcode: str
    operands: str
    attributes: str
    layer: str | None
    is_root: bool


def text_of(module: Any) -> str:
    """With its large constants, unless they would take long to print."""
    options = sys.modules[type(module).__module__].HloPrintOptions()
    options.print_large_constants = False
    text: str = module.to_string(options)
    elided = re.findall(r"\[([\d,]+)\]\S* constant\(\{\.\.\.\}\)", text)
    options.print_large_constants = True
    is_affordable = 0 < sum(math.prod(map(int, dims.split(","))) for dims in elided) <= _MOST_PRINTED
    return str(module.to_string(options)) if is_affordable else text


def launches(
    text: str, inputs: slice = slice(None), inline: bool = False, digests: Mapping[str, str] | None = None
) -> list[Launch]:
    """`inputs` are the parameters that are no weights. With `inline`, a call gives way to what it calls.

    `digests` stand for the constants that the text leaves out.
    """
    module = _Module(text, inline, digests or {})
    parameters = [instruction for instruction in module.computations[module.entry] if instruction.opcode == "parameter"]
    for index, instruction in enumerate(sorted(parameters, key=lambda instruction: int(instruction.operands))[inputs]):
        launch = Launch(f"input {index}", kind="input", shapes=_plain(instruction.type))
        module.flow.add(launch, [], [("", instruction.name)])
    module.walk(module.entry, "", None)
    return module.flow.returning(
        ("", instruction.name) for instruction in module.computations[module.entry] if instruction.is_root
    )


class _Module:
    def __init__(self, text: str, inline: bool, digests: Mapping[str, str]) -> None:
        self.computations: dict[str, list[_Instruction]] = {}
        self.entry, self.flow, self._inline = "", Flow(), inline
        self._digests: dict[str, str] = {}  # of the large constants, by name
        current: list[_Instruction] = []
        for line in text.split("\n"):
            if header := _HEADER.fullmatch(line):
                current = self.computations[header[2]] = []
                self.entry = header[2] if header[1] else self.entry
            elif match := _INSTRUCTION.fullmatch(re.sub(r"/\*\w+=\d+\*/", "", _METADATA.sub("", line))):
                root, name, kind, opcode, operands, attributes = match.groups("")
                if opcode == "constant" and len(operands) > _LONGEST_LITERAL:
                    self._digests[name] = digest(operands.encode())
                    operands = ELIDED
                elif operands == ELIDED and name in digests:
                    self._digests[name] = digests[name]
                current.append(_Instruction(name, kind, opcode, operands, attributes, _layer(line), bool(root)))

    def walk(self, computation: str, scope: str, layer: str | None) -> None:
        """A value is known by its name and by the calls around it."""
        described: dict[str, str] = {}
        for instruction in self.computations[computation]:
            operands = [] if instruction.opcode == "constant" else _NAME.findall(instruction.operands)
            sources, result = [(scope, name) for name in operands], (scope, instruction.name)
            described[instruction.name] = instruction.type
            if instruction.opcode == "constant":
                described[instruction.name] += f" {instruction.operands}"
            if instruction.opcode == "get-tuple-element":
                described[instruction.name] += f" at{instruction.attributes.removeprefix(',')}"
            if instruction.opcode in _FREE:
                self.flow.alias(result, sources)
            elif instruction.opcode == "call" and self._inline:
                callee, inner = _NAME.findall(instruction.attributes)[0], scope + instruction.name
                for other in self.computations[callee]:
                    if other.opcode == "parameter":
                        self.flow.alias((inner, other.name), [sources[int(other.operands)]])
                self.walk(callee, inner, instruction.layer or layer)
                self.flow.alias(result, [(inner, other.name) for other in self.computations[callee] if other.is_root])
            elif instruction.opcode not in ("parameter", "constant"):
                self.flow.add(
                    self._launch(instruction, [described[name] for name in operands], layer), sources, [result]
                )

    def _launch(self, instruction: _Instruction, operands: list[str], layer: str | None) -> Launch:
        names, counts = {}, Counter[str]()

        def local(name: str, kind: str) -> str:
            """XLA numbers its names across the whole module, so an edit anywhere would rename everything."""
            if name not in names:
                names[name] = f"%{kind}.{counts[kind]}"
                counts[kind] += 1
            return names[name]

        def renamed(text: str) -> str:
            return _NAME.sub(lambda match: names.get(match[0], match[0]), text)

        lines: list[str] = []
        for callee in dict.fromkeys(self._callees(instruction)):
            lines.append(f"{local(callee, 'body')} {{")
            for inner in self.computations[callee]:
                start = f"  {'ROOT ' if inner.is_root else ''}{local(inner.name, inner.opcode)} = {inner.type}"
                lines.append(f"{start} {inner.opcode}({renamed(inner.operands)}){renamed(inner.attributes)}")
            lines.append("}")
        attributes = renamed(re.sub(r", control-predecessors=\{[^}]*\}", "", instruction.attributes))
        lines.insert(0, f"{instruction.type} {instruction.opcode}({', '.join(operands)}){attributes}")
        used = [*_NAME.findall(instruction.operands), *names]
        target = re.search(r'custom_call_target="([^"]+)"', instruction.attributes)
        name = (
            target[1]
            if target
            else re.sub(r"(\.\d+|\.clone)+$", "", instruction.name[1:])
            if instruction.opcode == "fusion"
            else ""
        )
        return Launch(
            name or instruction.opcode,
            "\n".join(lines),
            "library" if instruction.opcode in _LIBRARY or "__ynn_fusion" in instruction.attributes else "kernel",
            "ir",
            shapes=signature(map(_plain, operands), [_plain(instruction.type)]),
            layer=instruction.layer or layer,
            detail=" ".join(self._digests[name] for name in used if name in self._digests),
            key=instruction.name[1:],
        )

    def _callees(self, instruction: _Instruction) -> Iterator[str]:
        """Each after those that it calls."""
        for callee in _NAME.findall(instruction.attributes):
            if callee in self.computations:
                for inner in self.computations[callee]:
                    yield from self._callees(inner)
                yield callee


def _plain(described: str) -> str:
    """The types alone."""
    return ", ".join(re.findall(r"\w+\[[^\]]*\]", described))


def _layer(line: str) -> str | None:
    """The named scopes around an op."""
    match = re.search(r'op_name="([^";]*)', line)
    scopes = match[1].split("/")[:-1] if match else []
    return ".".join(scope for scope in scopes if "(" not in scope and scope not in _WRAPPERS) or None
