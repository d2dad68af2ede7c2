"""Lays a unified diff out side by side."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz.distance import Indel

MOST_LINES = 400

_LONGEST_LINE = 1000
_TOKEN = re.compile(r"\w+|\s+|.", re.DOTALL)
_HUNK = re.compile(r"@@ -(\d{1,9})\S* \+(\d{1,9})")


class Half(NamedTuple):
    number: int | None
    sign: str
    pieces: list[tuple[str, bool]]  # each with whether it differs from the other side


def side_by_side(diff: str) -> tuple[list[tuple[Half | None, Half | None]], int]:
    """The rows, of which one with neither half is a gap, and the number that are left out."""
    rows = _rows(diff.removesuffix("\n").split("\n")[2:])
    kept = list(itertools.islice(rows, MOST_LINES))
    return [(_marked(old, new, "-"), _marked(new, old, "+")) for old, new in kept], sum(1 for _ in rows)


_Line = tuple[int | None, bool, str]


def _rows(lines: list[str]) -> Iterator[tuple[_Line | None, _Line | None]]:
    counters: list[Iterator[int | None]] = [itertools.repeat(None)] * 2
    for is_edit, block in itertools.groupby(lines, lambda line: line[:1] in ("-", "+")):
        if is_edit:
            own = list(block)
            old, new = (
                [(next(counter), True, line[1:]) for line in own if line[0] == sign]
                for sign, counter in zip("-+", counters, strict=True)
            )
            yield from itertools.zip_longest(old, new)
            continue
        for line in block:
            if line.startswith("@@"):
                hunk = _HUNK.match(line)
                counters = [itertools.count(int(hunk[at])) if hunk else itertools.repeat(None) for at in (1, 2)]
                yield None, None
            else:
                yield (next(counters[0]), False, line[1:]), (next(counters[1]), False, line[1:])


def _marked(line: _Line | None, other: _Line | None, sign: str) -> Half | None:
    if line is None:
        return None
    number, is_edit, text = line
    if len(text) > _LONGEST_LINE:
        text = text[:_LONGEST_LINE] + "…"
    pieces = [(text, False)]
    if is_edit and other:
        own, theirs = _TOKEN.findall(text), _TOKEN.findall(other[2][:_LONGEST_LINE])
        if Indel.normalized_similarity(own, theirs) > 0.5:
            edits = Indel.opcodes(own, theirs)
            pieces = [("".join(own[edit.src_start : edit.src_end]), edit.tag != "equal") for edit in edits]
    return Half(number, sign if is_edit else "", [piece for piece in pieces if piece[0]])
