"""Turns `-w`, `-b` and `--set` into matrix axes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jitlap.errors import InputError
from jitlap.record.case import PROMPT, Value, spell
from jitlap.record.secrets import conceal
from jitlap.suite.draft import Axes, Problems, WrittenValue
from jitlap.suite.settings import is_typed, lookup, number_or_text

Given = Mapping[str, Value | Sequence[Value]]
"""Settings as a caller gives them. A list is a matrix axis."""

_OWN_FLAGS = {key: f"--{key}" for key in ("command", "metric", "expect", "build")}


def split(text: str) -> list[str]:
    r"""A comma list, in which `\,` is a comma."""
    return [part.replace("\\,", ",") for part in re.split(r"(?<!\\),", text)]


def names(texts: Iterable[str]) -> list[str]:
    """The names in a flag that repeats and takes comma lists. A file may have a comma in its own name."""
    values: list[str] = []
    for parts in map(split, texts):
        while parts:
            count = next((count for count in range(len(parts), 1, -1) if _is_file(",".join(parts[:count]))), 1)
            values.append(",".join(parts[:count]).strip())
            del parts[:count]
    return values


def assignments(texts: Iterable[str]) -> dict[str, list[Value]]:
    """The axes in `KEY=V1,V2` texts. In a prompt, a comma before a space is text."""
    axes: dict[str, list[Value]] = {}
    for key, values in pairs(texts, "--set", "KEY=VALUE or KEY=V1,V2"):
        listed = split(re.sub(r"(?<!\\),(?=\s)", r"\\,", values) if key == PROMPT else values)
        axes.setdefault(key, []).extend(_typed(key, value) for value in listed)
    return axes


def side(texts: Iterable[str], flag: str) -> dict[str, Value]:
    """The settings in `KEY=VALUE` texts, commas and all. `pip` may repeat."""
    settings: dict[str, Value] = {}
    for key, value in pairs(texts, flag, "KEY=VALUE, such as git=main"):
        if key in settings and key != "pip":
            raise InputError(f"{flag}: {key} is given twice, but a side has one value. Remove one")
        settings[key] = f"{settings[key]} {value}" if key in settings else _typed(key, value)
    return settings


def pairs(texts: Iterable[str], flag: str, form: str) -> list[tuple[str, str]]:
    parts = [text.partition("=") for text in texts]
    if bare := [key for key, equals, _ in parts if not equals]:
        raise InputError(*(f"{flag}: {text!r} has no value. Write it as {form}" for text in bare))
    return [(key.strip(), value) for key, _, value in parts]


def axes(given: Given, place: str, problems: Problems) -> Axes:
    by_key: Axes = {}
    for key, values in given.items():
        listed: list[Any] = list(values) if isinstance(values, list | tuple | range) else [values]
        flag = _OWN_FLAGS.get(key.partition(".")[0], place) if place == "--set" else place
        if listed and problems.is_setting(key, flag):
            by_key[key] = problems.axis(
                key, [problems.checked(key, WrittenValue(value, flag, Path.cwd())) for value in listed]
            )
    return by_key


def arguments(given: Axes, picks: bool = False) -> list[str]:
    """The flags that give these settings again, with their secrets hidden. With `picks`, -w and -b are used."""
    words: list[str] = []
    for key, entries in given.items():
        prefix, _, name = key.partition(".")
        values = [conceal(key, spell(entry.value)) for entry in entries]
        for value in values[0].split("\n") if lookup(key).is_list else values:
            escaped = value.replace(",", "\\,")
            if prefix in _OWN_FLAGS:
                words += [_OWN_FLAGS[prefix], f"{name}={value}" if name else value]
            elif picks and key in ("workload", "backend"):
                words += [f"-{key[0]}", escaped]
            else:
                words += ["--set", f"{key}={escaped}"]
    return words


def passed(variables: Iterable[str]) -> list[str]:
    return [word for name in variables for word in ("--pass-env", name)]


def _typed(key: str, value: str) -> Value:
    return number_or_text(value) if is_typed(key) else value


def _is_file(text: str) -> bool:
    try:
        file, _, function = text.rpartition(":")
        return Path(text).is_file() or (function.isidentifier() and Path(file).is_file())
    except OSError:
        return False
