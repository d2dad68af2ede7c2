"""The history's changes, for the terminal."""

import itertools
from collections import Counter

from rich.console import Console

from jitlap.record.changes import WORSE, AlertGroup, Change, Changes
from jitlap.record.units import format_value
from jitlap.report import words
from jitlap.report.layout import Cell, Remarks, show, show_columns, text

_EVENTS_SHOWN, _ROWS_SHOWN, _ALTERED_SHOWN = 15, 8, 6
_URGENCY = {"open": 0, "suspected": 1, "accepted": 2, "fixed": 3, "retired": 4}


def show_changes(console: Console, answer: Changes, full: bool) -> None:
    by_event: dict[str, list[Change]] = {event.event: [] for event in answer.events}
    for change in sorted(answer.changes, key=urgency):
        by_event[change.event].append(change)
    first = sorted(answer.events, key=lambda event: urgency(by_event[event.event][0])[0])[
        : None if full else _EVENTS_SHOWN
    ]
    names_hardware = len({change.hardware for change in answer.changes}) > 1
    for event in first:
        _show_event(console, event, by_event[event.event], full, names_hardware)
    if hidden := len(answer.events) - len(first):
        show(console, "", text(f"and {words.count(hidden, 'more event')}. --full shows them", "dim"))
    Remarks().show(console, answer.notes)
    states = Counter(change.state if change.verdict in WORSE else "for the better" for change in answer.changes)
    total = f"{words.count(len(answer.changes), 'change')} in {answer.series:,} series"
    if answer.branch:
        total += f" on {answer.branch}"
    counts = ", ".join(f"{number:,} {state}" for state, number in states.items())
    show(console, "", text(f"{total}: {counts}".removesuffix(": "), "bold"))
    if answer.exit_status():
        show(console, "", text("To accept an event or one change: jitlap changes --accept ID --note WHY", "dim"))


def urgency(change: Change) -> tuple[int, float]:
    size = abs((change.ratio or 1e9) - 1)
    return _URGENCY[change.state] if change.verdict in WORSE else len(_URGENCY), -size


def _show_event(console: Console, event: AlertGroup, changes: list[Change], full: bool, names_hardware: bool) -> None:
    where = f"commit {event.commit[:10]}" if event.commit else f"run {changes[0].run}"
    parts = [where, f"{event.time:%Y-%m-%d}" if event.time else "", f"{event.changes:,} of {event.series:,} series"]
    show(console, text(f"event {event.event}: {', '.join(filter(None, parts))}", "bold"))
    shown = changes[: None if full else _ROWS_SHOWN]
    show_columns(console, [_row(change, names_hardware) for change in shown], right=(3, 4))
    if len(shown) < len(changes):
        show(console, text(f"  and {len(changes) - len(shown):,} more. --full shows them", "dim"))
    altered = dict.fromkeys(
        f"{setting.name} {setting.before or 'none'} → {setting.after or 'none'}"
        for change in changes
        for setting in change.environment
    )
    if altered:
        rest = f"; and {len(altered) - _ALTERED_SHOWN} more" if not full and len(altered) > _ALTERED_SHOWN else ""
        show(console, "  changed too: ", "; ".join(itertools.islice(altered, None if full else _ALTERED_SHOWN)) + rest)
    lead = changes[0]
    if lead.good and lead.good != lead.bad:
        show(console, f"  after {str(lead.good)[:10]}, up to {str(lead.bad)[:10]}")
    if lead.command and lead.state in ("open", "suspected"):
        show(console, f"  {lead.command}")
    show(console)


def _row(change: Change, names_hardware: bool) -> list[Cell]:
    sizes = [format_value(value, change.unit or "") for value in (change.before, change.after) if value is not None]
    remarks = [
        change.hardware if names_hardware else "",
        "the workload was edited" if change.edited else "",
        change.fixed_by and f"by {change.fixed_by[:10]}",
        change.reason,
        change.note and f"note: {change.note}",
    ]
    return [
        text(f"  {change.id}", "dim"),
        change.case,
        change.metric,
        " → ".join(sizes) or str(change.status),
        words.change(change.ratio) if change.ratio else "",
        text(change.verdict, words.status_style(change.verdict) if change.state == "open" else ""),
        change.state if change.verdict in WORSE or change.state != "open" else "",
        "; ".join(filter(None, remarks)),
    ]
