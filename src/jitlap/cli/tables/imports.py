"""What went into the history."""

from collections import Counter
from collections.abc import Iterator

import pydantic_core
from rich.console import Console

from jitlap.api.history.import_ import Imported
from jitlap.report import words
from jitlap.report.imports import show_folded, show_imported_run
from jitlap.report.layout import Cell, show, text

_RUNS_SHOWN = 5


def imported_json(answer: Imported) -> Iterator[bytes]:
    yield b'{"runs":['
    for index, make in enumerate(answer.runs.makers):
        yield b"," if index else b""
        yield from make().json()
    yield b"]," + pydantic_core.to_json({key: value for key, value in vars(answer).items() if key != "runs"})[1:]


def show_imported(console: Console, answer: Imported, full: bool) -> None:
    makers = answer.runs.makers if full or answer.history is None else []
    for make in makers[: None if full else _RUNS_SHOWN]:
        show_imported_run(console, make(), full)
        show(console)
    if not full and len(makers) > _RUNS_SHOWN:
        show(console, text(f"and {words.count(len(makers) - _RUNS_SHOWN, 'more run')}. --full shows them", "dim"))
    rows: list[list[Cell]] = [
        [
            file.file,
            file.format,
            words.count(file.runs, "run"),
            words.tally(Counter(file.statuses)) if file.statuses else "",
        ]
        for file in answer.files
    ]
    show_folded(console, rows, full, "more file")
    show_folded(
        console,
        [[text(f"skipped {file.file}: it {file.reason}", "yellow")] for file in answer.skipped],
        full,
        "more skipped file",
    )
    show_folded(console, [[text(f"note: {note}", "dim")] for note in answer.notes], full, "more note")
    total, new = words.count(len(answer.runs), "run"), len(answer.stored)
    there = f", and {len(answer.runs) - new:,} there already" if new < len(answer.runs) else ""
    said = (
        f"Read {total}: {new:,} stored in {answer.history}{there}"
        if answer.history
        else f"Read {total}, and stored nothing"
    )
    show(console, "", text(said, "bold"))
