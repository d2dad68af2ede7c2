"""Puts a case's settings into a shell line, where `{param.batch}` or `{batch}` stands for a value."""

import re
from collections.abc import Mapping

from jitlap.record.case import Value, spell

_PLACEHOLDER = r"(?<![$\\])\{([A-Za-z_][\w.-]*)\}"
_PIECES = re.compile(rf"{_PLACEHOLDER}|\\.|\$\(|.", re.DOTALL)


def placeholders(line: str) -> list[str]:
    return re.findall(_PLACEHOLDER, line)


def key_of(placeholder: str, settings: Mapping[str, object]) -> str | None:
    return next((key for key in (placeholder, f"param.{placeholder}") if key in settings), None)


def fill_text(text: str, settings: Mapping[str, Value]) -> str:
    """For text that no shell reads."""
    return re.sub(_PLACEHOLDER, lambda m: spell(settings[key]) if (key := key_of(m[1], settings)) else m[0], text)


def fill(line: str, settings: Mapping[str, Value]) -> tuple[str, dict[str, str]]:
    """The line, and the variables that it now reads. No value is ever part of the line, so none can run as code."""
    variables: dict[str, str] = {}
    filled, inside = [], [""]  # the quotes and the $( that are open
    for match in _PIECES.finditer(line):
        piece, quote = match[0], inside[-1]
        if match[1] and (key := key_of(match[1], settings)):
            variables[name := f"JITLAP_VALUE_{len(variables)}"] = spell(settings[key])
            piece = {'"': "${%s}", "'": "'\"${%s}\"'"}.get(quote, '"${%s}"') % name
        elif quote == "'":
            if piece.endswith("'"):
                inside.pop()
        elif piece == {'"': '"', "$(": ")", "(": ")", "#": "\n"}.get(quote):
            inside.pop()
        elif quote != "#" and (piece == "$(" or (quote != '"' and _opens(piece, line[: match.start()]))):
            inside.append(piece)
        filled.append(piece)
    return "".join(filled), variables


def _opens(piece: str, before: str) -> bool:
    return piece in ("'", '"', "(") or (piece == "#" and not before[-1:].strip())
