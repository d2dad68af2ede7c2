"""Reads other tools' results into the history."""

import contextlib
import functools
import gc
import os
import posixpath
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, overload

from jitlap.errors import InputError
from jitlap.formats.common import files, recognise
from jitlap.formats.common.draft import RunDraft
from jitlap.formats.common.files import InputFile, Walk
from jitlap.formats.common.format import Format, Hints
from jitlap.record.base import Record
from jitlap.record.job import JobRecord
from jitlap.record.metrics import Better
from jitlap.record.streamed import StreamedRecord
from jitlap.store import storage
from jitlap.store.storage import Db
from jitlap.text import dates, figures
from jitlap.text.tables import Mark

STDIN = "-"

_MOST_PROBLEMS = 20

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class ImportedFile(Record):
    file: str
    format: str
    runs: int = 0
    statuses: dict[str, int] = {}


class Skipped(Record):
    file: str
    reason: str


class Runs(Sequence[JobRecord]):
    """Each is made when it is asked for, since a long history would not fit in memory as records."""

    def __init__(self, makers: list[Callable[[], StreamedRecord]]) -> None:
        self.makers = makers

    def __len__(self) -> int:
        return len(self.makers)

    @overload
    def __getitem__(self, index: int) -> JobRecord: ...
    @overload
    def __getitem__(self, index: slice) -> list[JobRecord]: ...
    def __getitem__(self, index: int | slice) -> Any:
        return (
            [make().whole() for make in self.makers[index]]
            if isinstance(index, slice)
            else self.makers[index]().whole()
        )


@dataclass
class Imported:
    runs: Runs
    files: list[ImportedFile] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    history: str | None = None
    stored: list[str] = field(default_factory=list)


@contextlib.contextmanager
def _seldom_collecting() -> Iterator[None]:
    """Records have no cycles, and looking for some among millions takes a third of a large import's time."""
    before = gc.get_threshold()
    gc.set_threshold(200_000, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)


@_seldom_collecting()
def import_files(
    paths: Paths,
    *,
    db: Db = None,
    dry_run: bool = False,
    format: str | None = None,
    commit: str | None = None,
    branch: str | None = None,
    time: str | datetime | None = None,
    machine: str | None = None,
    name: str | None = None,
    units: Mapping[str, str] | None = None,
    better: Mapping[str, Better] | None = None,
    date_order: dates.Order | None = None,
    decimal: Mark | None = None,
    encoding: str | None = None,
) -> Imported:
    """Stores the results in these files, folders and archives, all or none. `-` is stdin.

    The others are the flags of `jitlap import`. In `units` and `better`, "" is the key of a flag with no `NAME=`.
    The answer has the `runs` that were read, the ids of those newly `stored`, `files`, `skipped` and `notes`.
    Raises `InputError` with the faults of every file, or `HistoryError`.
    """
    place, known = storage.address(db), recognise.formats(format)
    hints = _hints(Hints(name, units or {}, better or {}, date_order, decimal, encoding))
    given = {"commit": commit, "branch": branch, "machine": machine, "time": _time(time, date_order)}
    answer, readers = Imported(Runs([])), list[tuple[str, Format]]()
    problems: list[str] = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        readers += _read(os.fspath(path), known, hints, answer, problems)
    if problems:
        more = [f"and {len(problems) - _MOST_PROBLEMS:,} more"] if len(problems) > _MOST_PROBLEMS else []
        raise InputError(*problems[:_MOST_PROBLEMS], *more)

    sources: list[ImportedFile] = []
    for kind, reader in readers:
        answer.notes += _apply({flag: value for flag, value in given.items() if value}, reader)
        answer.files.append(
            file := ImportedFile(file=reader.file, format=kind, runs=len(reader.runs) + len(reader.records))
        )
        answer.runs.makers += [functools.partial(draft.streamed, kind, reader.file) for draft in reader.runs]
        answer.runs.makers += [functools.partial(StreamedRecord, record) for record in reader.records]
        sources += [file] * file.runs
    ids: list[str] = []
    counted = _counted(answer, sources, ids)
    if dry_run:
        for _ in counted:
            pass
    else:
        answer.history, are_new = str(place), storage.store(place, counted)
        answer.stored = [id_ for id_, is_new in zip(ids, are_new, strict=True) if is_new]
    answer.notes = list(dict.fromkeys(answer.notes))
    return answer


def _read(
    path: str, known: recognise.Formats, hints: Hints, answer: Imported, problems: list[str]
) -> list[tuple[str, Format]]:
    """A file that was named must have results. In a folder or an archive, some file must."""
    readers, passed, faults = list[tuple[str, Format]](), dict[str, str](), dict[str, Sequence[str]]()
    try:
        for entry in Walk().stream("stdin", sys.stdin.buffer) if path == STDIN else Walk().path(Path(path)):
            try:
                readers += _read_entry(entry, known, hints, answer.notes)
            except recognise.Unrecognised as error:
                passed[entry.name] = str(error)
            except files.Unreadable:
                raise
            except InputError as error:
                faults[entry.name] = error.problems
    except InputError as error:
        problems += error.problems
        return []
    covered = {posixpath.join(posixpath.dirname(reader.file), name) for _, reader in readers for name in reader.covers}

    def counts(name: str) -> bool:
        return name not in covered and not any(name[: at + 1] in covered for at, sign in enumerate(name) if sign == "/")

    problems += [problem for name, own in faults.items() if counts(name) for problem in own]
    if not readers and not faults:
        formats = (
            f"It reads {', '.join(sorted(known))}" if len(known) > 1 else f"Check that it is {next(iter(known))}'s"
        )
        said = "{}: {}".format(*next(iter(passed.items()))) if len(passed) == 1 else f"{path}: has no file with results"
        problems.append(f"{said}. {formats}")
    answer.skipped += [Skipped(file=name, reason=reason) for name, reason in passed.items() if counts(name)]
    return [(kind, reader) for kind, reader in readers if counts(reader.file)]


def _read_entry(entry: InputFile, known: recognise.Formats, hints: Hints, notes: list[str]) -> list[tuple[str, Format]]:
    if entry.stream is None:
        raise recognise.Unrecognised(entry.remark)
    with files.reading(entry.name):
        return recognise.read(entry.name, entry.stream, known, hints, notes)


def _apply(given: dict[str, Any], reader: Format) -> list[str]:
    """A flag replaces what a file of one run says, and only fills the gaps in a history."""
    notes = [f"{reader.file}: --{flag} does not change jitlap's own records" for flag in given if reader.records]
    for draft in reader.runs:
        for flag, value in given.items():
            owner, attribute = _home(draft, flag)
            if (said := getattr(owner, attribute)) not in (None, value):
                if len(reader.runs) > 1:
                    notes.append(f"{reader.file}: is a history, so --{flag} is only for the runs that have none")
                    continue
                notes.append(f"{reader.file}: --{flag} replaces the file's own, which is {said}")
            setattr(owner, attribute, value)
    return notes


def _home(draft: RunDraft, flag: str) -> tuple[object, str]:
    return {"time": (draft, "time"), "machine": (draft.machine, "host")}.get(flag, (draft.source, flag))


def _counted(answer: Imported, sources: list[ImportedFile], ids: list[str]) -> Iterator[StreamedRecord]:
    """Fills in the answer as each run passes."""
    seen: dict[tuple[object, ...], tuple[str, str]] = {}
    for make, file in zip(answer.runs.makers, sources, strict=True):
        record = (streamed := make()).record
        ids.append(record.id)
        results = record.series_results() or []
        file.statuses = dict(Counter(file.statuses) + Counter(result.status for result in results))
        if record.origin():
            answer.notes += [f"{file.file}: {note}" for note in record.notes]
        elif record.pending:
            answer.notes.append(f"{file.file}: run {record.id} is unfinished. Its whole record will replace it")
        for result in results if file.runs == 1 and record.started is None else ():
            other, its_id = seen.setdefault(
                (result.case, record.source.commit, record.machine.host), (file.file, record.id)
            )
            if its_id != record.id:
                answer.notes.append(f"{other} and {file.file} have the same cases. If they differ, give each a --name")
        yield streamed


def _hints(hints: Hints) -> Hints:
    try:
        b"text".decode(hints.encoding or "utf-8", "replace")
    except (LookupError, UnicodeError):
        raise InputError(
            f"--encoding: {hints.encoding!r} is unknown. Give one such as utf-8, cp1252 or shift_jis"
        ) from None
    for word, unit in hints.units.items():
        if unit != "count" and figures.known_unit(unit) is None:
            flag = f"{word}={unit}" if word else unit
            raise InputError(
                f"--unit {flag}: {unit!r} is not a unit. Write one such as ms, MiB, GFLOPS, tok/s or count"
            )
    for flag, values, choices in (
        ("better", hints.better.values(), ("lower", "higher")),
        ("date-order", [hints.date_order or "dmy"], ("dmy", "mdy")),
        ("decimal", [hints.decimal or "point"], ("point", "comma")),
    ):
        if odd := [value for value in values if value not in choices]:
            raise InputError(f"--{flag} is {odd[0]!r}, but it takes {' or '.join(choices)}")
    return hints


def _time(time: str | datetime | None, order: dates.Order | None) -> datetime | None:
    try:
        return None if time is None else dates.parse(str(time), order)
    except ValueError as error:
        raise InputError(f"--time is {time!r}, {error}") from None
