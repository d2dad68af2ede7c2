"""Turns steps and failures into alerts, each with its state and its event."""

import functools
import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from jitlap.analysis.trends import change_points, failures, hardware_moves, modes, series_groups
from jitlap.analysis.trends.change_points import ChangePoint
from jitlap.analysis.trends.levels import Floats, Ints
from jitlap.analysis.trends.series import Series, Timeline
from jitlap.analysis.trends.series_groups import Scale
from jitlap.record.changes import STATUS, WORSE, Acceptance, AlertGroup, AlertVerdict, Change, EnvironmentDiff
from jitlap.record.measurements import KNOWN_FAILURE
from jitlap.record.metrics import is_exact, margin_of

_DRIFT = 2  # the points by which an accepted step may move as the history grows
_GROWTH = 1.25  # of an accepted step, beyond which it is open again
_ROUNDING = 1e-9
_STEADY = 3  # points on one host


@dataclass(frozen=True)
class Alert:
    """`rows` has a row of each point of its series, and the step's places are in it."""

    change: Change
    series: str
    rows: Ints
    step: ChangePoint

    @property
    def good(self) -> int:
        return int(self.rows[self.step.good])

    @property
    def bad(self) -> int:
        return int(self.rows[self.step.bad])


def find(
    timeline: Timeline, all_series: Sequence[Series], margin: float, accepted: Sequence[Acceptance]
) -> list[Alert]:
    """The newest first."""
    scales = [Scale.of(series.values) for series in all_series]
    margins = np.log1p([margin_of(series.metric.name, margin) or _ROUNDING for series in all_series])
    values = [scale.to(series.values) for scale, series in zip(scales, all_series, strict=True)]
    steps = _steps(all_series, values, margins)
    alert_lists = [
        _of_steps(timeline, *arguments) for arguments in zip(all_series, scales, steps, margins, strict=True)
    ]
    alert_lists += _of_failures(timeline)
    by_series, is_retired = defaultdict(list), functools.cache(functools.partial(hardware_moves.is_retired, timeline))
    for acceptance in accepted:
        by_series[acceptance.series].append(acceptance)
    for alerts in filter(None, alert_lists):
        _accept(timeline, alerts, by_series[alerts[0].series], math.log1p(margin))
        worse = [alert.change for alert in alerts if alert.change.verdict in WORSE]
        waiting = [change for change in worse if change.state in ("open", "suspected")]
        if waiting and is_retired(int(timeline.subjects.of_row[alerts[0].rows[0]])):
            for change in waiting:
                change.state = "retired"

    def place(alert: Alert) -> tuple[int, int]:
        row = alert.rows[alert.step.at]
        return -timeline.rank[row], -timeline.measured.run[row]

    return sorted((alert for alerts in alert_lists for alert in alerts), key=place)


def _steps(all_series: Sequence[Series], values: Sequence[Floats], margins: Floats) -> list[list[ChangePoint]]:
    noisy = [index for index, series in enumerate(all_series) if not is_exact(series.metric.name)]
    own = [values[index] for index in noisy]
    found = series_groups.steps_of(own, [all_series[index].moments for index in noisy], margins[noisy])
    steps = dict(zip(noisy, modes.without_switches(own, found), strict=True))
    for index, earlier in hardware_moves.predecessors(all_series).items():
        if index in steps and (
            step := hardware_moves.early_step(values[index], steps[index], values[earlier], margins[index])
        ):
            steps[index].insert(0, step)
    return [
        steps[index] if index in steps else change_points.exact(values[index], margins[index])
        for index in range(len(all_series))
    ]


def events(timeline: Timeline, all_series: Sequence[Series], alerts: Sequence[Alert]) -> list[AlertGroup]:
    """`series` counts those with a point at the event's commit."""
    ranks = np.concatenate([np.empty(0, int), *(np.unique(timeline.rank[series.rows]) for series in all_series)])
    measured = np.bincount(ranks, minlength=int(timeline.rank.max(initial=0)) + 1)
    counts, groups = Counter(alert.change.event for alert in alerts), {}
    for alert in alerts:
        if alert.change.event in groups:
            continue
        change, count = alert.change, counts[alert.change.event]
        among = max(int(measured[timeline.rank[alert.rows[alert.step.at]]]), count)
        groups[change.event] = AlertGroup(
            event=change.event, commit=change.commit, time=change.time, changes=count, series=among
        )
    return list(groups.values())


def acceptance(timeline: Timeline, alert: Alert, note: str, time: datetime) -> Acceptance:
    good, bad = map(timeline.point_name, (alert.good, alert.bad))
    id_, verdict, size = alert.change.id, alert.change.verdict, alert.step.size
    return Acceptance(id=id_, series=alert.series, verdict=verdict, good=good, bad=bad, size=size, note=note, time=time)


def _of_steps(timeline: Timeline, series: Series, scale: Scale, steps: list[ChangePoint], margin: float) -> list[Alert]:
    alerts, (name, unit, better) = [], series.metric
    sign = 1 if better == "lower" else -1
    for index, step in enumerate(steps):
        verdict: AlertVerdict = "slower" if sign * (step.after - step.before) > 0 else "faster"
        alerts.append(alert := _alert(timeline, series.subject.key(*series.metric), series.rows, step, name, verdict))
        change = alert.change
        change.before, change.after = scale.back(step.before), scale.back(step.after)
        change.unit, change.better = unit, better
        change.ratio = change.after / change.before if change.before > 0 and change.after >= 0 else None
        near = min(margin, step.size / 3)
        undoing = (
            later for later in steps[index + 1 :] if later.is_lasting and sign * (later.after - step.before) < near
        )
        if verdict == "slower" and (fix := next(undoing, None)):
            change.state, change.fixed_by = "fixed", timeline.occasion(series.rows[fix.at]).commit
    return alerts


def _of_failures(timeline: Timeline) -> Iterator[list[Alert]]:
    measured = timeline.measured
    for rows, spells in failures.of_cases(timeline):
        key, alerts = timeline.subject(rows[0]).key(STATUS), []
        known = measured.context_at(rows[-1]).environment.get(KNOWN_FAILURE)
        for at, end, is_lasting, remark in spells:
            step = ChangePoint(at, max(at - 1, 0), at, 0, 0, is_lasting)
            alerts.append(alert := _alert(timeline, key, rows, step, STATUS, "broken"))
            change, reason = alert.change, measured.reasons.get(int(rows[at]))
            change.status = measured.status_at(rows[at])
            change.reason = "; ".join(filter(None, [remark, reason])) or None
            if end is not None:
                change.state, change.fixed_by = "fixed", timeline.occasion(rows[end]).commit
            elif known:
                change.state, change.note = "accepted", f"the suite knows it: {known}"
        yield alerts


def _alert(timeline: Timeline, series: str, rows: Ints, step: ChangePoint, metric: str, verdict: AlertVerdict) -> Alert:
    places = rows[[step.good, max(step.at - 1, 0), step.at, step.bad]]
    (good, last, first, bad), subject = map(timeline.occasion, places), timeline.subject(rows[0])
    before, after = (timeline.measured.context_at(row).workload for row in places[::3])
    run = timeline.occasion(timeline.earliest[places[2]]).run
    change = Change(
        id=_short_id(series, *map(timeline.point_name, places[1:3])),
        case=subject.name,
        metric=metric,
        hardware=subject.hardware,
        verdict=verdict,
        state="open" if step.is_lasting else "suspected",
        event=_short_id(timeline.point_name(places[2]) if step.at and first.state == last.state else first.state),
        commit=first.commit,
        build=first.build,
        time=run.time,
        run=run.id,
        good=good.commit if step.at else None,
        bad=bad.commit,
        environment=_environment_diffs(timeline, rows, step),
        edited=bool(before and after and before != after),
    )
    return Alert(change, series, rows, step)


def _environment_diffs(timeline: Timeline, rows: Ints, step: ChangePoint) -> list[EnvironmentDiff]:
    """In a pool, the host differs all the time, and so tells nothing."""
    before, after = (timeline.measured.environment(rows[at]) for at in (step.good, step.bad))
    if step.bad == step.at and timeline.measured.metric[rows[step.bad]] < 0:  # it may have failed before it knew more
        before = {name: text for name, text in before.items() if name in after}
    sides = rows[max(step.good + 1 - _STEADY, 0) : step.good + 1], rows[step.bad : step.bad + _STEADY]
    hosts = [{timeline.occasion(row).run.host or "" for row in side} for side in sides]
    if len(hosts[0]) == len(hosts[1]) == 1:
        before["host"], after["host"] = hosts[0].pop(), hosts[1].pop()
    names = [name for name in before | after if before.get(name) != after.get(name)]
    return [EnvironmentDiff(name=name, before=before.get(name), after=after.get(name)) for name in names]


def _accept(timeline: Timeline, alerts: list[Alert], accepted: list[Acceptance], margin: float) -> None:
    """Each acceptance goes to one alert: the nearest of its kind."""
    if not accepted:
        return
    places = [timeline.point_name(row) for row in alerts[0].rows]
    for acceptance in accepted:
        if acceptance.good == acceptance.bad == places[0] and alerts[0].step.at == 0:
            good = -1
        elif acceptance.good in places:
            good = places.index(acceptance.good)
        else:
            continue
        if acceptance.bad not in places[good + 1 :]:
            continue
        bad = places.index(acceptance.bad, good + 1)
        alike = [alert for alert in alerts if alert.change.verdict == acceptance.verdict]
        distances = [max(good + 1 - alert.step.at, alert.step.at - bad, 0) for alert in alike]
        if not alike or min(distances) > (0 if alike[0].change.metric == STATUS else _DRIFT):
            continue
        alert = alike[distances.index(min(distances))]
        change = alert.change
        change.id, change.note = acceptance.id, acceptance.note
        if change.verdict in WORSE and alert.step.size > max(acceptance.size + margin, acceptance.size * _GROWTH):
            change.reason = f"it has grown since it was accepted at {math.expm1(acceptance.size):.1%}"
        elif change.state != "fixed":
            change.state = "accepted"


def _short_id(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:10]
