"""Reads a suite file. docs/suites.md describes the format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ruamel.yaml.nodes import MappingNode, Node

from jitlap.errors import InputError
from jitlap.record.case import KnownFailure
from jitlap.record.result import FAILURES
from jitlap.suite.draft import Axes, Match, Problems, WrittenValue
from jitlap.suite.matrix import Matrix
from jitlap.suite.settings import GROUPS, is_typed
from jitlap.suite.yaml_nodes import Document, Field, typed
from jitlap.worker.errors import suggest

KNOWN_STATUSES = (*FAILURES, "unsupported")
VARIABLE_PATTERN = r"[A-Za-z_][A-Za-z0-9_]*\*?"

SUITE_SETTINGS = ("build", "build_outputs", "import_root")  # settings that may also stand at the top

_SECTIONS = ("name", "sizes", "defaults", "pass_env", "matrix", "cases", "known_failures", *SUITE_SETTINGS)
_MATRIX_KEYS = ("include", "exclude", "known_failure", "size")


@dataclass
class Suite:
    name: str | None = None
    defaults: Axes = field(default_factory=dict)
    pass_env: list[str] = field(default_factory=list)
    matrices: list[Matrix] = field(default_factory=list)
    known_failures: list[tuple[Match, KnownFailure]] = field(default_factory=list)


def read(path: Path, size: str | None, problems: Problems) -> Suite:
    return _Reader(Document(path, problems), size).suite()


def check_variable(name: str, place: str, problems: Problems) -> None:
    if not re.fullmatch(VARIABLE_PATTERN, name):
        problems.add(
            place,
            f"pass_env has {name.partition('=')[0]!r}{' with a value' if '=' in name else ''}, but it takes names "
            "such as MY_TOKEN or MY_*. To give a variable a value, set env.NAME",
        )


class _Reader:
    def __init__(self, document: Document, size: str | None) -> None:
        self._document, self._problems = document, document.problems
        self._folder = document.path.absolute().parent
        self._sections = {} if document.root is None else document.mapping(document.root, "the suite")
        self._sizes = _Sizes(document, self._sections.pop("sizes", None), size)

    def suite(self) -> Suite:
        document, suite = self._document, Suite(self._document.path.stem)
        for key, section in self._sections.items():
            node = section.value
            if key == "name":
                suite.name = document.text(node, "name")
            elif key == "defaults":
                suite.defaults |= self._axes(document.mapping(node, "defaults"))
            elif key in SUITE_SETTINGS:
                suite.defaults |= self._axes({key: section})
            elif key == "pass_env":
                for child in document.items(node):
                    if (name := document.text(child, "an item of pass_env")) is not None:
                        check_variable(name, document.place(child), self._problems)
                        suite.pass_env.append(name)
            elif key in ("matrix", "cases"):
                suite.matrices += [made for child in document.items(node) if (made := self._matrix(child, key))]
            elif key == "known_failures":
                suite.known_failures = [known for child in document.items(node) if (known := self._known(child))]
            elif not key.startswith("x-") and key != "$schema":
                document.complain(section.key, f"{key!r} is not a section of a suite. {suggest(key, _SECTIONS)}")
        if not suite.matrices and not self._problems.lines and not self._sizes.has_left_out:
            self._problems.add(str(document.path), "has no `matrix` and no `cases`. `jitlap init` writes an example")
        return suite

    def _matrix(self, node: Node, section: str) -> Matrix | None:
        document = self._document
        fields = document.mapping(node, "the matrix" if section == "matrix" else "a case")
        include, exclude, known, size = (fields.pop(key, None) for key in _MATRIX_KEYS)
        matrix = Matrix(
            self._axes(fields, _MATRIX_KEYS),
            document.place(node),
            [self._match(child, "an item of include") for child in (document.items(include.value) if include else [])],
            [self._match(child, "an item of exclude") for child in (document.items(exclude.value) if exclude else [])],
            KnownFailure(self._reason(known, node)) if known else None,
        )
        return matrix if self._sizes.admit(size) else None

    def _known(self, node: Node) -> tuple[Match, KnownFailure] | None:
        document, keys = self._document, ("match", "reason", "status", "size")
        fields = document.mapping(node, "a known failure")
        if not isinstance(node, MappingNode):
            return None
        for key, other in fields.items():
            if key not in keys:
                document.complain(other.key, f"{key!r} is not a key of a known failure. {suggest(key, keys)}")
        status = document.text(fields["status"].value, "status") if "status" in fields else None
        if status is not None and status not in KNOWN_STATUSES:
            advice = suggest(status, KNOWN_STATUSES)
            document.complain(fields["status"].value, f"status is {status!r}, which is not a way to fail. {advice}")
        known = KnownFailure(self._reason(fields.get("reason"), node), status)
        if "match" not in fields:
            document.complain(node, "a known failure has no `match`. Add the settings of its cases under that key")
            return None
        match = self._match(fields["match"].value, "match")
        return (match, known) if self._sizes.admit(fields.get("size")) else None

    def _reason(self, reason: Field | None, owner: Node) -> str:
        text = "" if reason is None else self._document.text(reason.value, "the reason of a known failure")
        if text is not None and not text.strip():
            self._document.complain(owner, "a known failure has no `reason`. Add one that says why it fails")
        return " ".join((text or "").split())

    def _match(self, node: Node, what: str) -> Match:
        before = len(self._problems.lines)
        axes = self._axes(self._document.mapping(node, what))
        if not axes and len(self._problems.lines) == before:
            self._document.complain(node, f"{what} is empty. Give it settings, or remove it")
        return Match(axes, self._document.place(node))

    def _axes(self, fields: dict[str, Field], also: Sequence[str] = ()) -> Axes:
        """Settings, written as `param.batch: 1` or as `param: {batch: 1}`."""
        flat: list[tuple[str, Field]] = []
        for key, written in fields.items():
            if key in GROUPS:
                flat += [(f"{key}.{name}", inner) for name, inner in self._document.mapping(written.value, key).items()]
            else:
                flat.append((key, written))
        axes: Axes = {}
        for key, written in flat:
            if key in axes:
                self._document.complain(
                    written.key, f"{key!r} is given twice, first at {axes[key][0].place}. Remove one"
                )
            elif self._problems.is_setting(key, self._document.place(written.key), also):
                for node, is_chosen in self._sizes.values(written.value, key):
                    axis = self._axis(key, Field(written.key, node))  # which reports the mistakes of other sizes too
                    axes |= {key: axis} if is_chosen else {}
        return axes

    def _axis(self, key: str, written: Field) -> list[WrittenValue]:
        if axis := self._problems.axis(key, [self._entry(key, node) for node in self._document.items(written.value)]):
            return axis
        self._document.complain(written.key, f"{key} is empty. Give it a value, or remove it")
        return [WrittenValue("", self._document.place(written.key), self._folder, valid=False)]

    def _entry(self, key: str, node: Node) -> WrittenValue:
        place = self._document.place(node)
        if (text := self._document.text(node, key)) is None:
            return WrittenValue("", place, self._folder, valid=False)
        return self._problems.checked(key, WrittenValue(typed(node) if is_typed(key) else text, place, self._folder))


class _Sizes:
    """Those of a suite, such as a quick one for any machine and a full one for the lab's."""

    def __init__(self, document: Document, section: Field | None, asked: str | None) -> None:
        self._document = document
        nodes = document.items(section.value) if section else []
        self._names = [name for child in nodes if (name := document.text(child, "a size")) is not None]
        if asked is not None and asked not in self._names:
            advice = suggest(asked, self._names) if self._names else "It has no `sizes`, so leave the flag out"
            raise InputError(f"--size: {asked!r} is not a size of {document.path}. {advice}")
        self._chosen = asked or next(iter(self._names), None)
        self.has_left_out = False

    def values(self, node: Node, key: str) -> list[tuple[Node, bool]]:
        """A setting's value in each size that gives one, and whether that is the chosen size."""
        if not self._names or not isinstance(node, MappingNode):
            return [(node, True)]
        fields = self._document.mapping(node, key)
        return [(sized.value, self._is_chosen(name, sized.key)) for name, sized in fields.items()]

    def admit(self, size: Field | None) -> bool:
        """Whether the item that has this `size` key belongs to the chosen size."""
        if size is None:
            return True
        nodes = self._document.items(size.value) or [size.value]
        names = [(name, child) for child in nodes if (name := self._document.text(child, "size")) is not None]
        is_admitted = sum(self._is_chosen(name, child) for name, child in names) > 0
        self.has_left_out |= not is_admitted
        return is_admitted

    def _is_chosen(self, name: str, node: Node) -> bool:
        if name not in self._names:
            advice = suggest(name, self._names) if self._names else f"Add `sizes: [{name}]`, or write param.size"
            self._document.complain(node, f"{name!r} is not a size of this suite. {advice}")
        return name == self._chosen
