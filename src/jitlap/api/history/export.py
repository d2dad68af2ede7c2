"""Gives out the history's figures, as rows or in another tool's format."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from jitlap.errors import InputError
from jitlap.formats import comparative, github_action, plain_table
from jitlap.pipeline.choice import Names, listed
from jitlap.record.base import Record
from jitlap.record.metrics import Better
from jitlap.record.rows import Row
from jitlap.store import storage
from jitlap.store.files import whole_text
from jitlap.store.history import reading
from jitlap.store.history.database import opened
from jitlap.store.history.reading import Filter, Rows
from jitlap.store.storage import Db
from jitlap.worker.errors import suggest

FORMATS = ("csv", "jsonl", "github-action-benchmark", "comparative")

_OF_ONE_RUN = {"github-action-benchmark": github_action.write, "comparative": comparative.write}
_SUFFIXES = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}


class Exported(Record):
    format: str
    rows: int = 0
    notes: list[str] = []


def rows(
    *, db: Db = None, runs: Names = (), keywords: Names = (), metrics: Names = (), samples: bool = False
) -> list[Row]:
    """The history as flat dicts for `pandas.DataFrame`, one for each metric of each result, the oldest run first.

    `runs` are ids. `keywords` keep the cases that have one of them in their name, where ^ and $ mark its ends.
    A result that failed has one row, with no metric. `samples` adds those, with a list for each process.
    """
    with opened(storage.address(db), writes=False) as connection:
        return list(Rows(connection, Filter(listed(runs), listed(keywords), listed(metrics)), samples))


def export(
    file: str | os.PathLike[str] | IO[str],
    format: str | None = None,
    *,
    db: Db = None,
    runs: Names = (),
    keywords: Names = (),
    metrics: Names = (),
    better: Better | None = None,
    samples: bool = False,
) -> Exported:
    """Writes the rows that `rows` gives to a path or an open file. The answer's `notes` say what did not fit.

    `format` is csv, jsonl, github-action-benchmark or comparative, by default that of the file's suffix.
    The last two hold one run, by default the newest. `better` keeps the metrics of one direction.
    With `samples`, a CSV has a row for each sample.
    """
    suffix = Path(file).suffix.lower() if isinstance(file, str | os.PathLike) else ".csv"
    if (format := format or _SUFFIXES.get(suffix)) is None:
        raise InputError(f"{file}: its name does not tell the format. Give --format: {', '.join(FORMATS)}")
    if format not in FORMATS:
        raise InputError(f"--format: {format!r} is not one that jitlap writes. {suggest(format, FORMATS)}")
    if format in _OF_ONE_RUN and len(listed(runs)) > 1:
        raise InputError(f"--run: the format {format} holds one run. Give one, or export csv or jsonl")
    answer, chosen = Exported(format=format), listed(runs)
    with opened(storage.address(db), writes=False) as connection:
        if format in _OF_ONE_RUN and not chosen and (newest := reading.latest(connection)):
            chosen = [newest]
            answer.notes.append(f"this is run {newest}, the newest. --run picks another")
        needs_samples = format in ("jsonl", "comparative") or (format == "csv" and samples)
        selected = Rows(connection, Filter(chosen, listed(keywords), listed(metrics), better), needs_samples)
        with whole_text(Path(file)) if isinstance(file, str | os.PathLike) else contextlib.nullcontext(file) as stream:
            counted = _counted(selected, answer)
            if format == "csv":
                plain_table.write_csv(counted, stream, selected.settings, samples)
            elif format == "jsonl":
                plain_table.write_json_lines(counted, stream)
            else:
                answer.notes += _OF_ONE_RUN[format](counted, stream)
    return answer


def _counted(selected: Rows, answer: Exported) -> Iterator[Row]:
    for row in selected:
        answer.rows += 1
        yield row
    if not answer.rows:
        raise InputError("the history has no such results. Check --run, -k, --metric and --better")
