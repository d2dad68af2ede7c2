"""Turns `-w`, `-b` and `--set` into matrix axes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from jitlap.record.case import Value
from jitlap.suite.draft import Axes, Entry, Problems
from jitlap.suite.settings import is_typed, number_or_text
from jitlap.text.errors import InputError

Given = Mapping[str, Value | Sequence[Value]]
"""Settings as a caller gives them. A list is a matrix axis."""


def split(text: str) -> list[str]:
    r"""A comma list, in which `\,` is a comma."""
    return [part.replace("\\,", ",") for part in re.split(r"(?<!\\),", text)]


def names(texts: Iterable[str]) -> list[str]:
    """The names in a flag that repeats and takes comma lists. A file may have a comma in its own name."""
    parts = [part for text in texts for part in ([text] if _is_file(text) else split(text))]
    return [part.strip() for part in parts]


def assignments(texts: Iterable[str]) -> dict[str, list[Value]]:
    """The axes in `KEY=V1,V2` texts."""
    axes: dict[str, list[Value]] = {}
    problems = []
    for text in texts:
        key, equals, values = text.partition("=")
        if not equals:
            problems.append(f"--set: {text!r} has no value. Write it as KEY=VALUE or KEY=V1,V2")
            continue
        key = key.strip()
        axes.setdefault(key, []).extend(number_or_text(v) if is_typed(key) else v for v in split(values))
    if problems:
        raise InputError(*problems)
    return axes


def axes(given: Given, place: str, problems: Problems) -> Axes:
    found: Axes = {}
    for key, values in given.items():
        listed = list(values) if isinstance(values, list | tuple | range) else [values]
        if listed and problems.is_setting(key, place):
            found[key] = [problems.checked(key, Entry(value, place, Path.cwd())) for value in listed]  # type: ignore[arg-type]
    return found


def _is_file(text: str) -> bool:
    try:
        return "," in text and (Path(text).is_file() or Path(text.rpartition(":")[0]).is_file())
    except OSError:
        return False
