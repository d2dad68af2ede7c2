"""Reads a kernel's text far enough to tell its variables from all else, and writes diffs that see past their names.

A name is a variable only where the text itself introduces it. Whatever is in doubt is not one, so a doubt can make a
renaming count as a change, and never the other way round.
"""

import difflib
import hashlib
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from rapidfuzz.distance import Indel

_WORDS = r"""[A-Za-z_]\w*|\.?\d(?:[eEpP][+-]|[\w.])*|"(?:[^"\\\n]|\\.)*"|->|::|[-+*/%&|^<>=!]=|\+\+|--|&&|\|\||\n|\S"""
# A comment matches outside the group, and so gives an empty token.
_TOKENS = {
    "c": re.compile(rf"//.*|/\*.*?\*/|({_WORDS})"),
    "python": re.compile(rf"#.*|(^ +(?=[^\s#])|'[^'\n]*'|{_WORDS})", re.MULTILINE),
    "ir": re.compile(rf"([%^#][\w.$-]+|{_WORDS})"),
    "plain": re.compile(f"({_WORDS})"),
}
_QUALIFIERS = {"*", "&", "const", "restrict", "__restrict", "__restrict__"}
_NOT_TYPES = {"return", "else", "case", "goto", "new", "delete", "sizeof", "struct", "typename", "namespace", "do"}
_TYPES = {"char", "short", "int", "long", "float", "double", "half", "bool", "void", "unsigned", "signed"}
_MASK, _APART = "\0", "\1"
_CONTEXT = 2

Opcode = tuple[str, int, int, int, int]
_Declares = Callable[[Sequence[str], int, dict[str, str]], bool]


class Text:
    """`name` is the kernel's own, which counts as a variable of its code.

    Reading is slow and thousands are kept, so the tokens and the variables are each held as one string.
    """

    def __init__(self, text: str, language: str, name: str = "") -> None:
        self._text, self._pattern = text, _TOKENS.get(language, _TOKENS["plain"])
        tokens = list(filter(None, self._pattern.findall(text.replace(_APART, "?").replace(_MASK, "?"))))
        variables: dict[str, str] = {}
        if declares := _DECLARES.get(language):
            padded, at = [*tokens, "\n", "\n", "\n"], 0
            for token in dict.fromkeys(tokens):
                at = tokens.index(token, at)
                if (token == name and padded[at + 1] == "(") or declares(padded, at, variables):
                    variables[token] = f"{_MASK}{len(variables)}"
        self._tokens, self._variables = _APART.join(tokens), " ".join(variables)
        numbered = filter(None, (line.strip(_APART) for line in _joined(tokens, variables).split("\n")))
        self.fingerprint = hashlib.blake2b("\n".join(numbered).encode(errors="replace")).digest()
        """The same for texts that differ only in their variables' names, comments and spacing."""

    @property
    def lines(self) -> list[str]:
        return self._text.split("\n")

    def phrases(self) -> set[int]:
        """Its runs of three tokens."""
        masked = self._masked.split(_APART)
        return set(map(hash, zip(masked, masked[1:], masked[2:], strict=False)))

    def shapes(self) -> list[str]:
        """Each line without its variables."""
        return f"{_APART}{self._masked}{_APART}".split("\n")

    def statements(self) -> list[list[str]]:
        """The tokens of each line that has any."""
        return [line.strip(_APART).split(_APART) for line in self._tokens.split("\n") if line.strip(_APART)]

    @property
    def words(self) -> set[str]:
        return set(self._tokens.split(_APART))

    @property
    def names(self) -> set[str]:
        """Of its variables."""
        return set(self._variables.split())

    def variables(self) -> list[list[str]]:
        """Those of each line."""
        kept = filter({"\n", *self._variables.split()}.__contains__, self._tokens.split(_APART))
        return [line.split() for line in " ".join(kept).split("\n")]

    def respelt(self, line: str, names: dict[str, str]) -> str:
        return self._pattern.sub(lambda match: names.get(match[0], match[0]), line) if names else line

    @cached_property
    def _masked(self) -> str:
        return _joined(self._tokens.split(_APART), dict.fromkeys(self._variables.split(), _MASK))


def _joined(tokens: list[str], replacements: dict[str, str]) -> str:
    return _APART.join(map(replacements.get, tokens, tokens))


def _declares_in_c(tokens: Sequence[str], at: int, variables: dict[str, str]) -> bool:
    name = tokens[at]
    if not name.isidentifier() or name in _TYPES or tokens[at + 1] not in ("=", ";", ",", ")", "["):
        return False
    before = at - 1
    while tokens[before] in _QUALIFIERS:
        before -= 1
    kind = tokens[before]
    if kind == ">":  # the end of a template, or a comparison
        return tokens[at + 1] == "="
    if kind in _TYPES:
        return True
    is_named_type = kind.isidentifier() and kind not in variables and kind not in _NOT_TYPES
    if is_named_type and before < at - 1 and tokens[at + 1] != "=":  # a pointer, or a product of two constants
        is_parameter = tokens[before - 1] in ("(", ",") or tokens[before - 1].isidentifier()
        return is_parameter and tokens[before - 1] not in _NOT_TYPES and not name.isupper()
    return is_named_type


def _declares_in_python(tokens: Sequence[str], at: int, _: dict[str, str]) -> bool:
    """An indented assignment, a loop's counter or a parameter. A keyword argument can start a line too."""
    start = at
    while tokens[start - 1] != "\n":
        start -= 1
    if not tokens[at].isidentifier():
        return False
    if tokens[start] == "def":
        return tokens[at - 1] in ("(", ",")
    is_assigned = start == at - 1 and tokens[start].isspace() and tokens[at + 1] == "="
    return (is_assigned and tokens[:at].count("(") == tokens[:at].count(")")) or tokens[at - 1] == "for"


def _declares_in_ir(tokens: Sequence[str], at: int, _: dict[str, str]) -> bool:
    return len(tokens[at]) > 1 and (tokens[at][0] in "%^" or (tokens[at][0] == "#" and tokens[at + 1] == "="))


_DECLARES: dict[str, _Declares] = {"c": _declares_in_c, "python": _declares_in_python, "ir": _declares_in_ir}


def hunks(base: Text, head: Text) -> list[str]:
    """The lines of a unified diff. Where that makes it shorter, the base's variables take the head's names.

    The renaming is one to one, so the base that a diff shows computes what the real one does.
    """
    old, new = base.lines, head.lines
    plain = _matches(old, new)
    renamed, names = _consistent(_matches(base.shapes(), head.shapes()), base.variables(), head.variables())
    displaced = (set(names.values()) & base.words) - names.keys()
    if len(plain) >= len(renamed) or len(renamed) == len(old) == len(new) or displaced - base.names:
        renamed, names = plain, {}
    elif displaced:  # or two of the base's variables would be shown as one
        suffix, words = "_base", base.words | head.words
        while any(name + suffix in words for name in displaced):
            suffix += "_"
        names |= {name: name + suffix for name in displaced}
    opcodes = _opcodes(renamed, len(old), len(new))
    lines = []
    for group in _Grouper(opcodes).get_grouped_opcodes(_CONTEXT):
        first, last = group[0], group[-1]
        lines.append(f"@@ -{_span(first[1], last[2])} +{_span(first[3], last[4])} @@")
        for tag, a, a_end, b, b_end in group:
            if tag != "equal":
                lines += [f"-{base.respelt(line, names)}" for line in old[a:a_end]]
            lines += [f"{' ' if tag == 'equal' else '+'}{line}" for line in new[b:b_end]]
    return lines


def _matches(base: list[str], head: list[str]) -> list[tuple[int, int]]:
    """The longest common subsequence. difflib would take quadratic time on the repeated lines of unrolled code."""
    numbers: dict[str, int] = {}
    first, second = ([numbers.setdefault(line, len(numbers)) for line in lines] for lines in (base, head))
    blocks = Indel.editops(first, second).as_matching_blocks()
    return [(block.a + step, block.b + step) for block in blocks for step in range(block.size)]


def _consistent(
    matches: list[tuple[int, int]], base: list[list[str]], head: list[list[str]]
) -> tuple[list[tuple[int, int]], dict[str, str]]:
    """The matches that agree with earlier ones on which name became which, so `a - b` is not `b - a`. And the names."""
    kept, forth, taken = [], dict[str, str](), set[str]()
    for a, b in matches:
        fresh = {(old, new) for old, new in zip(base[a], head[b], strict=True) if forth.get(old) != new}
        olds, news = {old for old, _ in fresh}, {new for _, new in fresh}
        if len(olds) == len(news) == len(fresh) and taken.isdisjoint(news) and forth.keys().isdisjoint(olds):
            forth.update(fresh)
            taken |= news
            kept.append((a, b))
    return kept, forth


def _opcodes(matches: list[tuple[int, int]], base_count: int, head_count: int) -> list[Opcode]:
    opcodes: list[Opcode] = []
    a_end = b_end = 0
    for a, b in [*matches, (base_count, head_count)]:
        if (a, b) != (a_end, b_end):
            opcodes.append(("replace", a_end, a, b_end, b))
        if a < base_count:
            start = opcodes.pop() if opcodes and opcodes[-1][0] == "equal" else ("", a, 0, b, 0)
            opcodes.append(("equal", start[1], a + 1, start[3], b + 1))
        a_end, b_end = a + 1, b + 1
    return opcodes


class _Grouper(difflib.SequenceMatcher[str]):
    def __init__(self, opcodes: list[Opcode]) -> None:
        super().__init__()
        self._given = opcodes

    def get_opcodes(self) -> Any:
        return self._given


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"
