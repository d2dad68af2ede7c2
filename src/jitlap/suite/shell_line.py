"""Puts a case's settings into a shell line, where `{param.batch}` or `{batch}` stands for a value."""

import functools
import re
from collections.abc import Mapping

from jitlap.record.case import Value, spell

_PLACEHOLDER = r"(?<![$\\])\{([A-Za-z_][\w.-]*)\}"
_PIECES = re.compile(rf"{_PLACEHOLDER}|\\.|\$[(']|<<<|.", re.DOTALL)
_DOCUMENT = re.compile(r"""<<-?[ \t]*(?P<quote>['"\\]?)(?P<end>[A-Za-z_][\w-]*)['"]?""")
_CLOSERS = {'"': '"', "$(": ")", "(": ")", "#": "\n", "`": "`", "$'": "'"}
_QUOTED = {'"': "${%s}", "'": "'\"${%s}\"'", "$'": "'\"${%s}\"$'"}
_ARITHMETIC = re.compile(r"\(\(|\$\[|\[\[|\blet\b|\$\{\w+[\[:]")
_SUBSCRIPT = re.compile(r"\[.*(\$|`)", re.DOTALL)  # bash expands the x[...] of a value that it calculates with


def placeholders(line: str) -> list[str]:
    return re.findall(_PLACEHOLDER, line)


def key_of(placeholder: str, settings: Mapping[str, object]) -> str | None:
    return next((key for key in (placeholder, f"param.{placeholder}") if key in settings), None)


def fill_text(text: str, settings: Mapping[str, Value]) -> str:
    """For text that no shell reads."""
    return re.sub(_PLACEHOLDER, lambda m: spell(settings[key]) if (key := key_of(m[1], settings)) else m[0], text)


def fill(line: str, settings: Mapping[str, Value]) -> tuple[str, dict[str, str]]:
    """The line, and the variables that it now reads. No value is ever part of the line, so none can run as code.

    Raises a ValueError for a placeholder that cannot be filled so.
    """
    variables: dict[str, str] = {}

    def filled(match: re.Match[str], form: str | None) -> str:
        if not (match[1] and (key := key_of(match[1], settings))):
            return match[0]
        if form is None:
            raise ValueError(f"has {match[0]} in a quoted here-document, which takes no values. Pass it as env.NAME")
        if _ARITHMETIC.search(line) and _SUBSCRIPT.search(spell(settings[key])):
            raise ValueError(f"does arithmetic, where bash would run part of the value of {key}. Change that value")
        variables[name := f"JITLAP_VALUE_{len(variables)}"] = spell(settings[key])
        return form % name

    pieces, inside, at = [], [""], 0  # `inside` has the quotes and the $( that are open
    documents: list[re.Match[str]] = []  # those whose text starts on the next line
    while match := _PIECES.match(line, at):
        piece, quote = match[0], inside[-1]
        if quote == "'" and piece.startswith("\\"):  # there it escapes nothing
            piece = "\\"
        pieces.append(filled(match, _QUOTED.get(quote, '"${%s}"')) if match[1] else piece)
        if piece == _CLOSERS.get(quote) or (quote in ("'", "$'") and piece in ("'", "$'")):
            inside.pop()
        elif _opens(piece, quote, line[:at]):
            inside.append(piece)
        elif quote in ("", "$(") and (document := _DOCUMENT.match(line, at)):
            documents.append(document)
        at += len(piece)
        while documents and piece == "\n" and inside[-1] in ("", "$("):
            document = documents.pop(0)
            end = re.compile(rf"^\t*{document['end']}$\n?", re.MULTILINE).search(line, at)
            text, form = line[at : end.end() if end else None], None if document["quote"] else "${%s}"
            pieces.append(re.sub(_PLACEHOLDER, functools.partial(filled, form=form), text))
            at += len(text)
    return "".join(pieces), variables


def _opens(piece: str, quote: str, before: str) -> bool:
    if quote in ("'", "$'", "#"):
        return False
    is_comment = piece == "#" and not before[-1:].strip()
    return piece in ("$(", "`") or (quote != '"' and (piece in ("'", "$'", '"', "(") or is_comment))
