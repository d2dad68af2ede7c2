"""Keeps users' text from acting on a terminal or a CI log."""

import re

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")


def printable(text: str) -> str:
    """The text on one line, with control characters spelled out."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    """The same for a log or a kernel, which keeps its lines and its tabs, and loses its colours."""
    lines = _COLOURS.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _CONTROLS.sub(lambda match: match[0] if match[0] in "\n\t" else ascii(match[0])[1:-1], lines)


def inert(line: str) -> str:
    """Actions runners obey a line that starts with `::`, and `##[` anywhere in one."""
    return re.sub(r"^(\s*:)(?=:)|(##)(?=(?:vso)?\[)", r"\1\2 ", line)
