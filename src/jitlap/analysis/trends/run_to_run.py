"""Compares stored runs, by how much each series varies from one run to the next. docs/changes.md has the method."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import geometric_mean

import numpy as np

from jitlap.analysis.paired import verdicts
from jitlap.analysis.paired.verdicts import Interval
from jitlap.analysis.trends import change_points, series_groups
from jitlap.analysis.trends.levels import Floats, Ints
from jitlap.analysis.trends.series import Timeline
from jitlap.record.changes import Compared, Contrast, Transition
from jitlap.record.metrics import is_latency, margin_of
from jitlap.record.result import RAN
from jitlap.worker.clock import LATENCY

FEWEST_RUNS = 8

_MOST_RUNS = 100
_SAMPLED_SHARE = 0.99

SeriesKey = tuple[int, int]  # a subject and a metric


def contrast(timeline: Timeline, base: Ints, head: Ints, margin: float, answer: Compared) -> None:
    """Fills in the answer from each side's rows."""
    measured = timeline.measured
    sides = [_by_subject(timeline, rows) for rows in (base, head)]
    pairs: dict[SeriesKey, list[Floats]] = {}
    for subject in sides[1] | sides[0]:
        before, after = (side.get(subject, []) for side in sides)
        transition = _transition(timeline, before, after)
        if not (before and after):
            (answer.added if after else answer.vanished).append(transition)
        elif transition.head not in RAN or transition.base not in RAN:
            _add_broken(transition, margin, answer)
        else:
            for metric in dict.fromkeys(measured.metric[before].tolist()):
                values = [measured.value[rows][measured.metric[rows] == metric] for rows in (before, after)]
                if metric >= 0 and len(values[1]):
                    pairs[subject, metric] = values
                elif metric >= 0:
                    reason = f"it lacks {measured.metrics[metric].name}"
                    answer.vanished.append(transition.model_copy(update={"reason": reason}))
    timed = {subject for subject, metric in pairs if is_latency(measured.metrics[metric].name)}
    noises = _noises(timeline, list(pairs), base, head, margin)
    for (key, values), noise in zip(pairs.items(), noises, strict=True):
        row = _contrast(timeline, key, values, noise, margin, answer.error_rate / len(pairs))
        row.primary = key[0] not in timed or is_latency(row.metric)
        answer.comparisons.append(row)


def _add_broken(case: Transition, margin: float, answer: Compared) -> None:
    """For a case that did not run on one side or on both."""
    if case.base in RAN or case.head == "wrong" != case.base:
        answer.new_failures.append(case)
    if case.head in RAN:
        answer.mended.append(case)
    state = f"base is {case.base}" if case.head in RAN else f"head is {case.head}"
    row = Contrast(case=case.case, hardware=case.hardware, metric=LATENCY, verdict="broken", margin=margin)
    row.reason = f"{state}: {case.reason}" if case.reason else state
    answer.comparisons.append(row)


def _by_subject(timeline: Timeline, rows: Ints) -> dict[int, list[int]]:
    """Where a side has several builds of a compiler, the newest stands for it."""
    rows_of = defaultdict(list)
    for row, subject in zip(rows.tolist(), timeline.subjects.of_row[rows].tolist(), strict=True):
        rows_of[subject].append(row)
    build = timeline.build
    return {subject: [row for row in own if build[row] == build[own[-1]]] for subject, own in rows_of.items()}


def _transition(timeline: Timeline, before: list[int], after: list[int]) -> Transition:
    rows = [timeline.deciding_row(side) if side else None for side in (before, after)]
    base, head = (None if row is None else timeline.measured.status_at(row) for row in rows)
    reason = next(filter(None, (timeline.measured.reasons.get(row) for row in rows[::-1] if row is not None)), None)
    subject = timeline.subject((after or before)[0])
    return Transition(case=subject.name, hardware=subject.hardware, base=base, head=head, reason=reason)


def _noises(timeline: Timeline, keys: Sequence[SeriesKey], base: Ints, head: Ints, margin: float) -> list[Floats]:
    """For each series, the logarithms of its newest runs, less their steps. The head is what is being judged."""
    measured, rows = timeline.measured, np.setdiff1d(timeline.kept, head)
    rows = rows[measured.metric[rows] >= 0]
    series = timeline.subjects.of_row[rows] * len(measured.metrics) + measured.metric[rows]
    order = np.lexsort((rows, timeline.rank[rows], series))
    series, values, scaled = series[order], measured.value[rows[order]], []
    is_base, afters = np.isin(rows[order], base), []
    for subject, metric in keys:
        start, end = np.searchsorted(series, subject * len(measured.metrics) + metric + np.arange(2))
        own = values[start:end][-_MOST_RUNS:]
        afters.append(int(np.argmax([*is_base[start:end][::-1], True])))
        scaled.append(series_groups.Scale.of(own).to(own) if len(own) else own)
    margins = np.full(len(scaled), math.log1p(margin))
    return list(map(_without_steps, scaled, series_groups.alone(scaled, margins), afters))


def _without_steps(values: Floats, steps: list[change_points.ChangePoint], after_base: int) -> Floats:
    """The newest runs may be a spike or the start of a step. They count as noise only if the base is among them."""
    ends = [step.at for step in steps if not step.is_lasting and len(values) - step.at <= after_base]
    rest = values - change_points.path([step for step in steps if step.is_lasting], len(values))
    return rest[: min(ends, default=None)]


def _contrast(
    timeline: Timeline, key: SeriesKey, values: list[Floats], noise: Floats, margin: float, error_rate: float
) -> Contrast:
    subject, (name, unit, better) = timeline.subjects.all[key[0]], timeline.measured.metrics[key[1]]
    has_ratio = all(side.min() > 0 for side in values)
    # The ratio is of these two, so a row cannot contradict itself.
    base, head = (geometric_mean(side) if has_ratio and np.ptp(side) else float(np.median(side)) for side in values)
    row = Contrast(
        case=subject.name,
        metric=name,
        hardware=subject.hardware,
        verdict="unsure",
        pairs=min(map(len, values)),
        margin=margin_of(name, margin),
        base=base,
        head=head,
        unit=unit,
        better=better,
        history=len(noise),
    )
    centre = math.log(head / base) if has_ratio else 0
    row.ratio = math.exp(centre) if has_ratio else None
    if unit.endswith("/s") and head <= 0 < base:
        row.verdict, row.reason = "slower", "it fell to zero"
    elif len(noise) < FEWEST_RUNS:
        row.reason = f"the history has {len(noise)} of the {FEWEST_RUNS} runs that it takes to know its noise"
    else:
        if not has_ratio and head != base:  # then the change counts as a share of the base's size
            centre = math.copysign(math.log1p(abs(head - base) / (abs(base) or abs(head))), head - base)
        half_width = _reach(noise, error_rate) * math.sqrt(sum(1 / len(side) for side in values))
        interval = Interval(centre, min(half_width, 100))
        if has_ratio:
            row.low, row.high = math.exp(interval.low), math.exp(interval.high)
        else:
            row.reason = "it has values of zero or less, which have no ratio"
        worsening = Interval(centre if better == "lower" else -centre, interval.half_width)
        row.verdict = verdicts.verdict(worsening, row.margin)
        if row.verdict == "unsure":
            row.reason = f"its runs vary by {math.expm1(noise.std(ddof=1)):.1%}, against a margin of {row.margin:.1%}"
    return row


def _reach(noise: Floats, error_rate: float) -> float:
    """How far one run may stray: as Student's t has it, or as far as this series has been seen to."""
    seen = np.quantile(np.abs(noise - np.median(noise)), _SAMPLED_SHARE)
    return float(max(verdicts.t(len(noise) - 1, error_rate) * noise.std(ddof=1), seen))
