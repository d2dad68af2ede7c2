"""The sizes of a suite, such as a quick one for any machine and a full one for the lab's."""

from ruamel.yaml.nodes import MappingNode, Node

from jitlap.errors import InputError
from jitlap.suite.yaml_nodes import Document, Field
from jitlap.worker.errors import suggest


class Sizes:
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
        return [(field.value, self._is_chosen(name, field.key)) for name, field in fields.items()]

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
