"""What went into the history."""

from collections import Counter
from collections.abc import Iterator, Sequence

import pydantic_core
from rich.console import Console

from jitlap.api.history.import_ import Imported
from jitlap.record.result import RAN, Result
from jitlap.record.run import Run
from jitlap.record.streamed import StreamedRecord
from jitlap.record.units import format_value
from jitlap.report import words
from jitlap.report.layout import Cell, show, show_columns, text

_RUNS_SHOWN, _LINES_SHOWN = 5, 30


def imported_json(answer: Imported) -> Iterator[bytes]:
    yield b'{"runs":['
    for index, make in enumerate(answer.runs.makers):
        yield b"," * bool(index)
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
        [one.file, one.format, words.count(one.runs, "run"), words.tally(Counter(one.statuses)) if one.statuses else ""]
        for one in answer.files
    ]
    _folded(console, rows, full, "more file")
    _folded(
        console,
        [[text(f"skipped {one.file}: it {one.reason}", "yellow")] for one in answer.skipped],
        full,
        "more skipped file",
    )
    _folded(console, [[text(f"note: {note}", "dim")] for note in answer.notes], full, "more note")
    total, new = words.count(len(answer.runs), "run"), len(answer.stored)
    there = f", and {len(answer.runs) - new:,} there already" if new < len(answer.runs) else ""
    said = (
        f"Read {total}: {new:,} stored in {answer.history}{there}"
        if answer.history
        else f"Read {total}, and stored nothing"
    )
    show(console, "", text(said, "bold"))


def show_imported_run(console: Console, streamed: StreamedRecord, full: bool = True) -> None:
    record = streamed.record
    origin = record.imported if isinstance(record, Run) else None
    show(console, text(f"{record.id}, from {origin.file}" if origin else record.id, "bold"))
    machine = ", ".join(filter(None, [record.machine.host, words.machine(record.machine)]))
    when = record.started and f"{record.started:%Y-%m-%d %H:%M %Z}".strip()
    show(
        console,
        "",
        "; ".join(
            [words.source(record.source) or "commit unknown", when or "time unknown", machine or "machine unknown"]
        ),
    )
    results = record.results if isinstance(record, Run) else []
    counts = {key: sum(map(len, samples)) for key, samples in streamed.packed.items()}
    _folded(
        console,
        [_row(result, counts.get((place, "latency"))) for place, result in enumerate(results)],
        full,
        "more case",
    )


def _row(result: Result, packed: int | None) -> list[Cell]:
    latency = result.metrics.get("latency")
    samples = packed or (sum(map(len, latency.samples)) if latency else 0)
    others = [
        f"{name} {format_value(one.value, one.unit)}" for name, one in result.metrics.items() if one is not latency
    ]
    return [
        f"  {result.case}",
        text(result.status, words.status_style(result.status)),
        format_value(latency.value, latency.unit) if latency else "",
        text(words.count(samples, "sample") if samples else "", "dim"),
        "; ".join([", ".join(others) if result.status in RAN else result.reason or "", *result.warnings]).strip("; "),
    ]


def _folded(console: Console, rows: Sequence[Sequence[Cell]], full: bool, noun: str) -> None:
    show_columns(console, rows[: None if full else _LINES_SHOWN], right=(2,))
    if not full and len(rows) > _LINES_SHOWN:
        show(console, text(f"and {words.count(len(rows) - _LINES_SHOWN, noun)}. --full shows them", "dim"))
