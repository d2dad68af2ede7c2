"""A bisection as a table for the terminal, and as one finding."""

import re

from rich.console import Console

from jitlap.jobs.bisect.record import Bisection
from jitlap.report import words
from jitlap.report.kernels import show_changes
from jitlap.report.layout import Cell, show, show_columns, text
from jitlap.report.outline import CaseFinding, Level, Outline, TableRow

_WORDS: dict[int, tuple[str, Level]] = {0: ("same", "fine"), 1: ("bad", "finding"), 3: ("unsure", "undone")}


def outline(bisection: Bisection, strict: bool) -> Outline:
    word, level = _WORDS[bisection.exit_status()]
    word = "faster" if bisection.case and word == "same" else word
    subjects = {step.commit: step.subject for step in bisection.steps}
    blamed = {
        commit[:10]: subjects.get(commit, "") for commit in filter(None, [bisection.culprit, *bisection.suspects])
    }
    rows = [TableRow(word, commit, bisection.reason) for commit in blamed.items() or [("", "")]]
    said = ": ".join(filter(None, [", ".join(blamed), bisection.reason]))
    changes = bisection.kernels.changes if bisection.kernels else []
    finding = CaseFinding(bisection.case or "bisection", word, level, said, rows, changes=changes)
    culprit = re.match(r"[0-9a-f]{10}", bisection.culprit or "")
    ends = [("good", bisection.good[:10]), ("bad", bisection.bad[:10])]
    title = f"The culprit is {culprit[0]}" if culprit else "No culprit"
    return Outline(bisection, strict, "bisection", [finding], ("commit", "subject"), ends, title)


def show_record(console: Console, bisection: Bisection, full: bool) -> None:
    show(console, words.machine(bisection.machine))
    show(console, f"{bisection.case or 'bisecting'}, from {bisection.good[:10]} to {bisection.bad[:10]}")
    show(console)
    rows: list[list[Cell]] = [[text(name, "bold") for name in ("commit", "subject", "against", "outcome", "")]]
    for step in bisection.steps:
        outcome = text(step.outcome, {"good": "green", "bad": "bold red"}.get(step.outcome, "yellow"))
        said = words.finding(step.comparison) if step.comparison else step.reason or ""
        rows.append([step.commit[:10], step.subject[:40], (step.against or "")[:10], outcome, said])
    show_columns(console, rows)
    show(console)
    subjects = {step.commit: step.subject for step in bisection.steps}
    if bisection.culprit:
        show(console, text(f"The culprit is {bisection.culprit} {subjects[bisection.culprit]}", "bold"))
        show(console, "", bisection.reason)
        if bisection.kernels:
            show_changes(console, bisection.kernels, full, f"jitlap show {bisection.id} --full")
        return
    show(console, "", text(f"No culprit: {bisection.reason}", "bold"))
    for commit in bisection.suspects:
        show(console, f"  {commit[:10]} ", subjects.get(commit, ""))
