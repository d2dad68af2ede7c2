"""Reads YAML as nodes, which keep their lines and their spelling, and builds no object from its tags."""

import contextlib
import math
import warnings
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from jitlap.errors import InputError
from jitlap.record.case import Value
from jitlap.suite.draft import PlaceInFile, Problems
from jitlap.suite.settings import number_or_text
from jitlap.text.decode import read_text

LARGEST_FILE = 1_000_000
_MOST_VISITS = 1_000_000  # aliases can multiply a small file's content without bound
_TAGS = "tag:yaml.org,2002:"
_STRAYS = {"\t": "Indent with spaces, not tabs", "\xa0": "Replace the no-break space there with a plain one"}
_CHECK_SYNTAX = "Check the indentation, quotes and brackets"


@dataclass(frozen=True)
class Field:
    key: Node
    value: Node


class Document:
    def __init__(self, path: Path, problems: Problems) -> None:
        self.path, self.problems = path, problems
        self._visits = 0
        text = read_text(path, LARGEST_FILE)
        try:
            with warnings.catch_warnings(action="ignore"):
                self.root: Node | None = YAML(typ="safe", pure=True).compose(text)
        except MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            lines = text.split("\n")
            line = min(mark.line if mark else 0, len(lines) - 1)
            start = error.context_mark.line if error.context_mark else line
            context = f", {error.context} on line {start + 1}" if error.context and start != line else ""
            near = "".join(lines[max(line - 1, 0) : line + 1])
            mend = next((advice for stray, advice in _STRAYS.items() if stray in near), _CHECK_SYNTAX)
            raise InputError(f"{path}:{line + 1}: is not valid YAML: {error.problem}{context}. {mend}") from None
        except ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise InputError(f"{path}:{line}: holds the control character {error.character:#04x}. Remove it") from None
        except (RecursionError, AssertionError, ValueError, OverflowError) as error:
            cause = "is nested too deeply" if isinstance(error, RecursionError) else f"is not valid YAML: {error}"
            raise InputError(f"{path}: {cause}. `jitlap init` writes an example of a suite") from None

    def place(self, node: Node) -> str:
        place = PlaceInFile(f"{self.path}:{node.start_mark.line + 1}")
        place.line = node.start_mark.line + 1
        return place

    def complain(self, node: Node, message: str) -> None:
        self.problems.add(self.place(node), message)

    def mapping(self, node: Node, what: str, within: tuple[Node, ...] = ()) -> dict[str, Field]:
        """The fields of a mapping, with `<<` merged in. A key with nothing under it counts as an empty mapping."""
        if not isinstance(node, MappingNode):
            if not is_null(node):
                self.complain(node, f"{what} is {_describe(node)}, but it takes `key: value` lines")
            return {}
        if node in within or len(within) > 50:
            raise InputError(f"{self.place(node)}: merges itself, or too many others in a chain. Remove the `<<`")
        own: dict[str, Field] = {}
        merged: dict[str, Field] = {}
        for key, value in self._visit(node):
            if key.tag == f"{_TAGS}merge":
                for other in self.items(value):
                    merged = self.mapping(other, "<<", (*within, node)) | merged
            elif (name := self.text(key, "a key")) in own:
                self.complain(key, f"{name!r} is given twice, first at {self.place(own[name].key)}. Remove one")
            elif name is not None:
                own[name] = Field(key, value)
        return merged | own

    def items(self, node: Node) -> list[Node]:
        """The items of a list. Anything else counts as a list of one, and nothing as an empty list."""
        if isinstance(node, SequenceNode):
            return list(self._visit(node))
        return [] if is_null(node) else [node]

    def text(self, node: Node, what: str) -> str | None:
        """A single value as it was spelled."""
        if not isinstance(node, ScalarNode) or is_null(node):
            self.complain(node, f"{what} is {_describe(node)}, but it takes a single value")
            return None
        if node.tag not in {f"{_TAGS}{kind}" for kind in ("str", "int", "float", "bool", "timestamp", "value")}:
            self.complain(node, f"{what} has the YAML tag {node.tag}. Remove it, or put the value in quotes")
            return None
        return str(node.value)

    def _visit(self, node: Node) -> list:  # type: ignore[type-arg]
        self._visits += len(node.value) + 1
        if self._visits > _MOST_VISITS:
            raise InputError(f"{self.path}: its aliases expand to over {_MOST_VISITS:,} values. Split the suite")
        return list(node.value)


def is_null(node: Node) -> bool:
    return isinstance(node, ScalarNode) and node.tag == f"{_TAGS}null"


def typed(node: Node) -> Value:
    """A single value as a number, a boolean or text. Dates, infinities and NaN stay text."""
    text, kind = str(node.value), str(node.tag).removeprefix(_TAGS)
    if kind == "bool":
        return text.lower() in ("true", "yes", "on", "y")
    if kind in ("int", "float"):
        if not isinstance(number := number_or_text(text), str):
            return number
        with contextlib.suppress(ValueError):
            if kind == "int":
                return int(text, 10 if text.lstrip("+-").isdigit() else 0)
            if math.isfinite(float(text)):
                return float(text)
    return text


def _describe(node: Node) -> str:
    if is_null(node):
        return "empty"
    if isinstance(node, ScalarNode):
        return repr(node.value[:60])
    return "a list" if isinstance(node, SequenceNode) else "a mapping"
