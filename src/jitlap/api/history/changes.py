"""Finds where the history's series changed, and accepts changes."""

import shlex
from datetime import UTC, datetime

import numpy as np

from jitlap.analysis.trends import alerts, hardware_moves, subjects
from jitlap.analysis.trends.alerts import Alert
from jitlap.analysis.trends.change_points import LASTING
from jitlap.analysis.trends.series import Series, Timeline
from jitlap.api.history import timelines
from jitlap.errors import InputError, check_positive
from jitlap.pipeline.choice import Names, listed
from jitlap.record.case import has_keyword
from jitlap.record.changes import STATUS, Changes, State
from jitlap.record.metrics import COMPILE_TIME, DEFAULT_MARGIN
from jitlap.store import storage
from jitlap.store.history import acceptances
from jitlap.store.history.database import opened
from jitlap.store.storage import Db
from jitlap.worker.clock import LATENCY

_LONGEST_NOTE = 10_000
_SHORTEST_ID = 6
_RECENT, _NOTABLE = 50, 1.1  # a series' points, and a ratio


def changes(
    *,
    db: Db = None,
    keywords: Names = (),
    metrics: Names = (),
    branch: str | None = None,
    margin: float = DEFAULT_MARGIN,
    any_hardware: bool = False,
    accept: Names = (),
    note: str | None = None,
    reopen: Names = (),
) -> Changes:
    """The steps and the new failures in each series of a branch, by default the main one, the newest first.

    A step within `margin` counts as none. `keywords` and `metrics` pick what is listed, and change no finding.
    `any_hardware` takes all machines to be alike. `accept` and `reopen` take the ids of changes or of whole events,
    and store that state first, with the `note`.
    """
    check_positive(margin=margin)
    if bool(listed(accept)) != bool(note and note.strip()):
        raise InputError("--accept and --note go together. Say which change is accepted, and why")
    if len(note or "") > _LONGEST_NOTE:
        raise InputError(f"--note is over the limit of {_LONGEST_NOTE:,} characters. Shorten it")
    with opened(place := storage.address(db), writes=False) as connection:
        timeline, accepted = timelines.timeline_of(connection, branch, any_hardware), acceptances.read(connection)

    def is_wanted(case: str, metric: str) -> bool:
        return (not keywords or has_keyword(case, listed(keywords))) and metric in (listed(metrics) or [metric])

    all_series = timeline.series()
    raised = alerts.find(timeline, all_series, margin, accepted)
    raised = [alert for alert in raised if is_wanted(alert.change.case, alert.change.metric)]
    all_series = [series for series in all_series if is_wanted(series.subject.name, series.metric.name)]
    if (keywords or metrics) and not (all_series or raised or STATUS in listed(metrics)):
        raise InputError("no series is left by -k and --metric. `jitlap history -k TEXT` shows their names")
    if accept or reopen:
        chosen, reopened = _named(raised, accept, "--accept"), _named(raised, reopen, "--reopen")
        added = [alerts.acceptance(timeline, alert, str(note), datetime.now(UTC)) for alert in chosen]
        with opened(place, writes=True) as connection:
            acceptances.write(connection, added, [alert.change.id for alert in reopened])
        for alert in reopened:
            _set_state(alert, "open" if alert.step.is_lasting else "suspected", None)
        for alert in chosen:
            _set_state(alert, "accepted", note)
    return answer(timeline, all_series, raised)


def answer(timeline: Timeline, all_series: list[Series], raised: list[Alert]) -> Changes:
    for alert in raised:
        alert.change.command = _command(timeline, alert)
    notes = timeline.left_out()
    if short := sum(len(series.values) <= LASTING for series in all_series):
        notes.append(f"series with too few points to show a step: {short:,} of {len(all_series):,}")
        if len({series.subject.hardware for series in all_series}) > 1:
            notes[-1] += ". If their machines are alike, give --any-hardware"
    notes += _moves(timeline, all_series)
    return Changes(
        branch=timeline.line.branch,
        series=len(all_series),
        changes=[alert.change for alert in raised],
        events=alerts.events(timeline, all_series, raised),
        notes=notes,
    )


def _set_state(alert: Alert, state: State, note: str | None) -> None:
    alert.change.note = note
    if alert.change.state != "fixed":
        alert.change.state = state


def _moves(timeline: Timeline, all_series: list[Series]) -> list[str]:
    """For each recent change of hardware, the series that it cost most. The code may have changed at the same time."""
    worst: dict[tuple[str, str], tuple[float, Series]] = {}
    for index, earlier in hardware_moves.predecessors(all_series).items():
        new, old = all_series[index], all_series[earlier]
        before, after = float(np.median(old.values[-LASTING:])), float(np.median(new.values[:LASTING]))
        if min(before, after) > 0 and len(new.values) <= _RECENT:
            cost = (after / before) ** (1 if new.metric.better == "lower" else -1)
            key = old.subject.hardware, new.subject.hardware
            worst[key] = max(worst.get(key, (0, new)), (cost, new), key=lambda pair: pair[0])
    return [
        f"{series.metric.name} of {series.subject.name} is {cost - 1:.0%} worse since it moved from {old} to {new}, at "
        f"{timeline.occasion(series.rows[0]).state[:12]}. `jitlap ab` tells whether the code did that"
        for (old, new), (cost, series) in worst.items()
        if cost > _NOTABLE
    ]


def _named(raised: list[Alert], ids: Names, flag: str) -> list[Alert]:
    chosen = []
    for text in listed(ids):
        names = {name for alert in raised for name in (alert.change.id, alert.change.event) if name.startswith(text)}
        if len(names) != 1 or len(text) < _SHORTEST_ID:
            raise InputError(
                f"{flag}: {text!r} is not the id of one change or event. `jitlap changes --full` lists them"
            )
        chosen += [alert for alert in raised if names & {alert.change.id, alert.change.event}]
    return chosen


def _command(timeline: Timeline, alert: Alert) -> str | None:
    """`bisect` between two commits, or `ab` between two builds at one commit."""
    good, bad, measured = timeline.occasion(alert.good), timeline.occasion(alert.bad), timeline.measured
    name, settings = measured.cases[measured.case[alert.bad]]
    if good.commit and bad.commit and good.commit != bad.commit:
        job_name, varied, sides = "bisect", "git", ["--good", good.commit[:12], "--bad", bad.commit[:12]]
    else:
        altered = {diff.name: diff for diff in alert.change.environment if diff.before and diff.after}
        pins = [(key.partition(" ")[2], diff) for key, diff in altered.items() if key.startswith("package ")]
        if pins:
            varied = "pip"
            values = [" ".join(f"{key}=={getattr(diff, side)}" for key, diff in pins) for side in ("before", "after")]
        elif python := altered.get("interpreter"):
            varied, values = "python", [str(python.before), str(python.after)]
        else:
            return None
        job_name, sides = "ab", ["--base", f"{varied}={values[0]}", "--head", f"{varied}={values[1]}"]
    if bad.run.arguments is None:  # an import, whose script only the user knows
        return shlex.join(["jitlap", job_name, "--command", "YOUR SCRIPT", *sides])
    if (metric := alert.change.metric) == COMPILE_TIME and "command" not in settings:
        sides.append("--compile-time")
    elif job_name == "bisect" and metric != STATUS and (metric, alert.change.verdict) != (LATENCY, "slower"):
        sides += ["--follow", metric]
    chosen = ["-k", f"^{subjects.without(name, settings, [varied])}$"]
    return shlex.join(["jitlap", job_name, *bad.run.arguments, *chosen, *sides])
