"""The history's runs and series, and a comparison within it, for the terminal."""

from collections import Counter

from rich.console import Console

from jitlap.record.changes import Compared, ComparedSide, Contrast, Course, History, Listed, Point
from jitlap.record.units import format_value
from jitlap.report import words
from jitlap.report.layout import Cell, Remarks, show, show_columns, text

_ROWS_SHOWN, _SERIES_IN_DETAIL, _WIDTH = 30, 3, 40
_BARS = "▁▂▃▄▅▆▇█"
_LEAST_SPAN = 0.1  # of a sparkline, so that a flat series looks flat


def show_history(console: Console, answer: History, full: bool) -> None:
    newest = slice(None if full else -_ROWS_SHOWN, None)
    if not answer.series:
        heading: list[Cell] = [text(name, "bold") for name in ("run", "time (UTC)", "commit", "branch", "machine", "")]
        show_columns(console, [heading, *map(_run, answer.runs[newest])] if answer.runs else [])
        _folded(console, len(answer.runs), full, "run")
    elif full or len(answer.series) <= _SERIES_IN_DETAIL:
        for course in answer.series:
            show(
                console,
                text(f"{course.case}, {course.metric}", "bold"),
                f"  {course.hardware}, {course.better} is better",
            )
            show_columns(console, _points(course, course.points[newest]), right=(2, 3))
            _folded(console, len(course.points), full, "point")
            show(console)
    else:
        names_hardware = len({course.hardware for course in answer.series}) > 1
        show_columns(console, [_line(course, names_hardware) for course in answer.series], right=(2, 3))
        show(console, "", text("Name fewer cases, or give --full, to see each point", "dim"))
    Remarks().show(console, answer.notes)


def _folded(console: Console, count: int, full: bool, noun: str) -> None:
    rest = (
        f", of which these are the newest {_ROWS_SHOWN}. --full shows all" if count > _ROWS_SHOWN and not full else ""
    )
    show(console, "", text(words.count(count, noun) + rest, "dim"))


def _run(run: Listed) -> list[Cell]:
    time, commit = (
        f"{run.time:%Y-%m-%d %H:%M}" if run.time else "",
        (run.commit or "")[:10] + ("+" if run.dirty else ""),
    )
    return [run.id, time, commit, run.branch or "", run.machine or "", words.tally(Counter(run.statuses))]


def _points(course: Course, points: list[Point]) -> list[list[Cell]]:
    top = max((abs(point.value or 0) for point in points), default=0) or 1
    rows: list[list[Cell]] = []
    for before, point in zip([None, *points], points, strict=False):
        remarks = [
            point.build if before is None or before.build != point.build else None,
            "the workload was edited" if point.edited else "",
            words.count(len(point.runs), "run") if len(point.runs) > 1 else "",
            point.reason,
        ]
        value: Cell = text(point.status, words.status_style(point.status))
        change = bar = ""
        if point.value is not None:
            value, bar = format_value(point.value, course.unit), "█" * round(abs(point.value) / top * _WIDTH / 2)
            change = words.change(point.value / before.value) if before and before.value else ""
        name, day = (point.commit or "")[:10] or point.runs[-1], f"{point.time:%Y-%m-%d}" if point.time else ""
        rows.append([f"  {name}", day, value, text(change, "dim"), bar, "; ".join(filter(None, remarks))])
    return rows


def _line(course: Course, names_hardware: bool) -> list[Cell]:
    points = course.points[-_WIDTH:]
    values = [point.value for point in points if point.value is not None] or [0]
    low, span = min(values), max(max(values) - min(values), abs(max(values)) * _LEAST_SPAN) or 1
    bars = "".join("×" if point.value is None else _BARS[round((point.value - low) / span * 7)] for point in points)
    newest = points[-1].status if points[-1].value is None else format_value(points[-1].value, course.unit)
    return [
        course.case,
        course.metric,
        words.count(len(course.points), "point"),
        newest,
        bars,
        course.hardware if names_hardware else "",
    ]


def show_compared(console: Console, answer: Compared, full: bool) -> None:
    show(console, "base: ", _side(answer.base))
    show(console, "head: ", _side(answer.head))
    show(console)
    judged = [row for row in answer.comparisons if row.verdict != "broken"]
    shown = [row for row in judged if full or row.primary or row.verdict in ("slower", "faster")] or judged
    shown.sort(key=lambda row: ("slower", "faster", "unsure", "same").index(row.verdict))
    shown, remarks = shown[: None if full else 2 * _ROWS_SHOWN], Remarks()
    names_hardware = len({row.hardware for row in answer.comparisons}) > 1
    heading: list[Cell] = [text(name, "bold") for name in ("", "", "base", "head", "change", "interval", "verdict", "")]
    if shown:
        show_columns(console, [heading, *(_contrast(row, names_hardware, remarks) for row in shown)], right=(2, 3, 4))
        more = f"and {words.count(len(judged) - len(shown), 'row')}. --full shows them"
        show(console, text(more if len(shown) < len(judged) else "", "dim"))
    still = [row for row in answer.comparisons if row.verdict == "broken"]
    changed = {(turn.case, turn.hardware) for turn in (*answer.new_failures, *answer.mended)}
    lists = {
        "new failure": answer.new_failures,
        "vanished": answer.vanished,
        "mended": answer.mended,
        "new": answer.added,
    }
    for label, turned in lists.items():
        for turn in turned[: None if full else _ROWS_SHOWN]:
            said = ": ".join(filter(None, [turn.case, turn.head, turn.reason if label != "mended" else None]))
            show(console, text(f"{label}: ", "bold red" if label == "new failure" else "bold"), said)
        if not full and len(turned) > _ROWS_SHOWN:
            show(console, text(f"and {len(turned) - _ROWS_SHOWN:,} more. --full shows them", "dim"))
    for row in (row for row in still if (row.case, row.hardware) not in changed):
        show(console, "broken on both sides: ", f"{row.case}: {row.reason}")
    remarks.show(console, answer.notes)
    counts = [f"{number:,} {verdict}" for verdict, number in answer.summary.verdicts.items()]
    if answer.vanished:
        counts.append(f"{len(answer.vanished):,} vanished")
    show(console, "", text(", ".join(counts) or "The sides have no case in common", "bold"))


def _side(side: ComparedSide) -> str:
    runs = f"run {side.runs[0]}" if len(side.runs) == 1 else words.count(len(side.runs), "run")
    return ", ".join(dict.fromkeys(filter(None, [side.name, side.commit and f"commit {side.commit[:10]}", runs])))


def _contrast(row: Contrast, names_hardware: bool, remarks: Remarks) -> list[Cell]:
    return [
        row.case + (f" on {row.hardware}" if names_hardware else ""),
        row.metric + (" (higher is better)" if row.better == "higher" else ""),
        *(format_value(value or 0, row.unit or "") for value in (row.base, row.head)),
        words.change(row.ratio) if row.ratio else "",
        words.interval(row.low, row.high) if row.low and row.high else "",
        text(row.verdict, words.status_style(row.verdict)),
        remarks.marks([row.reason]) if row.reason and not row.low else row.reason or "",
    ]
