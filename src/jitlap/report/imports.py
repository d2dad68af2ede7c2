"""An imported run, for the terminal."""

from collections.abc import Sequence

from rich.console import Console

from jitlap.record.result import RAN, Result
from jitlap.record.streamed import StreamedRecord
from jitlap.record.units import format_value
from jitlap.report import words
from jitlap.report.layout import Cell, show, show_columns, text
from jitlap.worker.clock import LATENCY

_LINES_SHOWN = 30


def show_imported_run(console: Console, streamed: StreamedRecord, full: bool = True) -> None:
    record = streamed.record
    origin = record.origin()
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
    results = record.series_results() or []
    counts = {key: sum(map(len, samples)) for key, samples in streamed.packed.items()}
    show_folded(
        console,
        [_row(result, counts.get((place, LATENCY))) for place, result in enumerate(results)],
        full,
        "more case",
    )


def _row(result: Result, packed: int | None) -> list[Cell]:
    latency = result.metrics.get(LATENCY)
    samples = packed or (sum(map(len, latency.samples)) if latency else 0)
    others = [
        f"{name} {format_value(metric.value, metric.unit)}"
        for name, metric in result.metrics.items()
        if metric is not latency
    ]
    return [
        f"  {result.case}",
        text(result.status, words.status_style(result.status)),
        format_value(latency.value, latency.unit) if latency else "",
        text(words.count(samples, "sample") if samples else "", "dim"),
        "; ".join([", ".join(others) if result.status in RAN else result.reason or "", *result.warnings]).strip("; "),
    ]


def show_folded(console: Console, rows: Sequence[Sequence[Cell]], full: bool, noun: str) -> None:
    show_columns(console, rows[: None if full else _LINES_SHOWN], right=(2,))
    if not full and len(rows) > _LINES_SHOWN:
        show(console, text(f"and {words.count(len(rows) - _LINES_SHOWN, noun)}. --full shows them", "dim"))
