"""Tells a file's format from its content, and has it read."""

import contextlib
import functools
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

import pydantic_core
from pydantic import ValidationError

from jitlap.errors import InputError
from jitlap.formats.common import loose
from jitlap.formats.common.format import Format, Hints
from jitlap.suite import registry
from jitlap.text import streams, tables
from jitlap.worker.errors import suggest
from jitlap.worker.sources import import_object

MOST_JSON = streams.LONGEST_LINE

_ASSIGNMENT = r"(?:window\.BENCHMARK_DATA\s*=\s*)?"
_JSON = re.compile(rf"\s*{_ASSIGNMENT}" r'(?=\{\s*(["}]|\Z)|\[\s*([{\]]|\Z))')
_MOST_AROUND_JSON = 16 << 20
_JSON_START = re.compile(rf'\n{_ASSIGNMENT}(?=\{{\s*"|\[\s*\{{)')
_MOST_IN_VAIN = 100
_OWN = ("jitlap", "table")  # which are tried first, since an export has a column for every setting
_CRASHES = ("Traceback (most recent call last)", "##[error]Process completed", "Segmentation fault")

Formats = dict[str, type[Format]]
Read = list[tuple[str, Format]]


class Unrecognised(Exception):
    """The message goes on from the file's name."""


def formats(name: str | None = None) -> Formats:
    """All, or the one with that name."""
    if name is not None and name not in registry.formats():
        raise InputError(f"--format: {name!r} is not a format. {suggest(name, registry.formats())}")
    names = sorted(registry.formats(), key=lambda name: name not in _OWN) if name is None else [name]
    return {name: _load(name) for name in names}


def read(file: str, stream: IO[bytes], known: Formats, hints: Hints, notes: list[str]) -> Read:
    """The readers that found results, each with its format's name. A log can have those of several."""
    guesses: list[str] = []
    try:
        readers = _read(file, streams.blocks(stream, file, hints.encoding, guesses.append), known, hints)
    except streams.NotText:
        raise Unrecognised("is not a text file") from None
    notes += [f"{file}: is not UTF-8, and was read as {guess}. If it is not that, give --encoding" for guess in guesses]
    return readers


def _read(file: str, rest: Iterator[str], known: Formats, hints: Hints) -> Read:
    head = "".join(itertools.islice(rest, 3))
    if not head.strip():
        raise Unrecognised("is empty")
    blocks = itertools.chain([head], rest)
    if opening := _JSON.match(head):
        first, _, more = head[opening.end() :].partition("\n")
        if not more.strip() or _json_error(first):
            return _document(file, _parsed(file, _whole(file, blocks), opening.end()), known, hints)
        if _JSON.match(more) and (owner := _owner([json.loads(first)], known)):
            return _document(file, _json_lines(file, blocks), {owner: known[owner]}, hints)
    for header in tables.headers(head):
        for name, kind in known.items():
            if kind.is_header(header.names):
                reader = kind(file, hints)
                with _validation_errors(reader):
                    reader.read_table(table := tables.Table(file, header, blocks, hints.decimal, kind.is_header))
                for run in reader.runs[-1:]:
                    run.notes += table.notes
                return _with_results({name: reader}, "has a header and no rows")
    try:
        return _log(file, blocks, known, hints)
    except Unrecognised as error:
        raise Unrecognised(_lacking([header.names for header in tables.headers(head)], known) or error) from None


def _lacking(headers: list[list[str]], known: Formats) -> str | None:
    """For a table that has most of some format's columns."""
    for name, kind in known.items():
        for names in headers:
            if 0 < len(missing := [column for column in kind.columns if column not in names]) < len(kind.columns) / 2:
                return f"lacks the column {missing[0]!r}, which the format {name} needs. Add it, or rename one"
    return None


@functools.cache
def _load(name: str) -> type[Format]:
    plugin = registry.formats()[name]
    try:
        kind = import_object(plugin.target)
    except Exception as error:
        raise InputError(f"the format {name} does not load: {error}. Mend or uninstall {plugin.distribution}") from None
    if not (isinstance(kind, type) and issubclass(kind, Format)):
        raise InputError(f"{plugin.target} is not a subclass of jitlap.Format. Mend or uninstall {plugin.distribution}")
    return kind


def _log(file: str, blocks: Iterable[str], known: Formats, hints: Hints) -> Read:
    readers = {name: kind(file, hints) for name, kind in known.items() if kind.read_text is not Format.read_text}
    kept, size, crash = [], 0, None
    for block in blocks:
        for reader in readers.values():
            with _validation_errors(reader):
                reader.read_text(block.replace("\xa0", " "))  # as in a log copied from a web page
        if (size := size + len(block)) <= _MOST_AROUND_JSON:
            kept.append(block)
        crash = crash or next((mark for mark in _CRASHES if mark in block), None)
    for reader in readers.values():
        with _validation_errors(reader):
            reader.finish()
        if crash and not reader.run.has_failure:
            reader.run.notes.append(f"the log has {crash!r}, so it may lack some results")
    recognised: Read = []
    for data in _json_among(file, "".join(kept), known, is_whole=size <= _MOST_AROUND_JSON):
        with contextlib.suppress(Unrecognised):
            recognised += _document(file, data, known, hints)
    try:
        recognised += _with_results(readers, "has no results in a format that jitlap knows")
    except Unrecognised:
        if not recognised:
            raise
    return recognised


def _document(file: str, data: Any, known: Formats, hints: Hints) -> Read:
    if (name := _owner(data, known)) is None:
        rows = [list(row) for row in (loose.items(data) or loose.items([data]))[:1]]
        raise Unrecognised(_lacking(rows, known) or "is JSON, but of no format that jitlap knows")
    reader = known[name](file, hints)
    with _validation_errors(reader):
        reader.read_json(data)
    return _with_results({name: reader}, f"is in the format {name}, but has no results")


def _owner(data: Any, known: Formats) -> str | None:
    return next((name for name, kind in known.items() if kind.is_json(data)), None)


def _with_results(readers: dict[str, Format], otherwise: str) -> Read:
    for reader in readers.values():
        reader.runs = list(filter(len, reader.runs))
    if not (recognised := [(name, reader) for name, reader in readers.items() if reader.runs or reader.records]):
        raise Unrecognised(otherwise)
    return recognised


def _whole(file: str, blocks: Iterable[str]) -> str:
    kept, size = [], 0
    for block in blocks:
        if (size := size + len(block)) > MOST_JSON:
            raise InputError(f"{file}: is JSON over the limit of {MOST_JSON >> 20} MiB. Split it")
        kept.append(block)
    return "".join(kept)


def _parsed(file: str, text: str, start: int = 0, line: int = 0) -> Any:
    """What comes before `start` turns to blanks, so that an error has its true place."""
    try:
        return pydantic_core.from_json(re.sub(r"\S", " ", text[:start]) + text[start:].rstrip("; \n\t"))
    except ValueError as error:
        cause, _, place = str(error).partition(" at line ")
        row, _, column = place.partition(" column ")
        if cause.startswith("trailing char") and not line:  # what a program printed after it
            rest = "\n".join(text.split("\n")[int(row) - 1 :])[int(column) - 1 :]
            if not re.search(r'^\s*[\]\[{}",]', rest, re.MULTILINE):
                return _parsed(file, text[: -len(rest)], start)
        advice = "Correct the JSON there"
        if cause.startswith("EOF"):
            cause, advice = "the JSON is cut off here", "Copy or write the file again, or leave it out"
        elif cause.startswith("recursion"):
            cause, advice = "the JSON is nested beyond the limit of 200 levels", "Check that this is the right file"
        raise InputError(f"{file}:{line or row}:{column}: {cause}. {advice}") from None


def _json_lines(file: str, blocks: Iterable[str]) -> list[Any]:
    lines = enumerate(_whole(file, blocks).split("\n"), 1)
    return [_parsed(file, text, line=number) for number, text in lines if text.strip()]


def _json_among(file: str, text: str, known: Formats, is_whole: bool) -> list[Any]:
    """For a program that prints its JSON between other lines. The rows of JSON Lines make one document."""
    end, in_vain, documents, rows = 0, 0, [], []
    for match in _JSON_START.finditer(text):
        if match.start() < end or in_vain == _MOST_IN_VAIN:
            continue
        try:
            end = json.JSONDecoder().raw_decode(text, match.end())[1]
            data = pydantic_core.from_json(text[match.end() : end])
        except (ValueError, RecursionError):
            data = None
            if is_whole and _json_error(text[match.end() :].rstrip()).startswith("EOF"):
                _parsed(file, text, match.end())  # which words the error
        if isinstance(data, dict) and _owner([data], known):
            rows.append(data)
        elif _owner(data, known):
            documents.append(data)
        else:
            in_vain += 1
    return [*documents, rows] if rows else documents


def _json_error(text: str) -> str:
    """Why the text is not JSON, or nothing if it is."""
    try:
        pydantic_core.from_json(text)
    except ValueError as error:
        return str(error)
    return ""


@contextlib.contextmanager
def _validation_errors(reader: Format) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the top level"
        raise InputError(f"{reader.place}: {where}: {first['msg']}. Correct it, or leave the file out") from None
