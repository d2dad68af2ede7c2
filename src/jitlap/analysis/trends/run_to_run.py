"""Compares stored runs, by how much each series varies from one run to the next. docs/changes.md has the method.

The dashboard has no server to ask, so its verdicts.js repeats `contrast`. A browser test holds the two together.
"""

import math
from collections import defaultdict
from collections.abc import Container
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from jitlap.analysis.paired import verdicts
from jitlap.analysis.paired.verdicts import Interval
from jitlap.analysis.trends import change_points, series_groups
from jitlap.analysis.trends.levels import Floats, Ints
from jitlap.analysis.trends.series import Timeline, equal_stretches
from jitlap.record.changes import Compared, Contrast, Transition
from jitlap.record.metrics import is_latency, margin_of
from jitlap.record.result import RAN
from jitlap.worker.clock import LATENCY

FEWEST_RUNS = 8
SAMPLED_SHARE = 0.99

_MOST_RUNS = 100

SeriesKey = tuple[int, int]  # a subject and a metric


class Noise(NamedTuple):
    """The logarithms of a series' newest runs, less their steps. A spike or a new step starts at each of `tails`."""

    rows: Ints
    residuals: Floats
    tails: list[int]

    def beside(self, is_base: npt.NDArray[np.bool_], is_head: npt.NDArray[np.bool_]) -> Floats:
        """The head is what is being judged, and a tail counts as noise only if the base is in it."""
        end = min((at for at in self.tails if not is_base[self.rows[at:]].any()), default=None)
        return self.residuals[:end][~is_head[self.rows[:end]]]


def contrast(timeline: Timeline, base: Ints, head: Ints, margin: float, answer: Compared) -> None:
    """Fills in the answer from each side's rows."""
    measured = timeline.measured
    sides = [by_subject(timeline, rows) for rows in (base, head)]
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
    known = noises(timeline, margin, pairs)
    is_base, is_head = (np.isin(np.arange(len(measured.run)), rows) for rows in (base, head))
    for key, values in pairs.items():
        noise = known[key].beside(is_base, is_head) if key in known else np.empty(0)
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


def by_subject(timeline: Timeline, rows: Ints) -> dict[int, list[int]]:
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


def noises(timeline: Timeline, margin: float, wanted: Container[SeriesKey] | None = None) -> dict[SeriesKey, Noise]:
    measured, rows = timeline.measured, timeline.kept[timeline.measured.metric[timeline.kept] >= 0]
    subject, metric = timeline.subjects.of_row[rows], measured.metric[rows]
    order = np.lexsort((rows, timeline.rank[rows], metric, subject))
    newest = {
        key: rows[order[part]][-_MOST_RUNS:]
        for part in equal_stretches((subject * len(measured.metrics) + metric)[order])
        for key in [(int(subject[order[part.start]]), int(metric[order[part.start]]))]
        if wanted is None or key in wanted
    }
    scaled = [series_groups.Scale.of(measured.value[own]).to(measured.value[own]) for own in newest.values()]
    all_steps = series_groups.alone(scaled, np.full(len(scaled), math.log1p(margin)))
    return {
        key: Noise(
            own,
            values - change_points.path([step for step in steps if step.is_lasting], len(values)),
            [int(step.at) for step in steps if not step.is_lasting],
        )
        for (key, own), values, steps in zip(newest.items(), scaled, all_steps, strict=True)
    }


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
    seen = np.quantile(np.abs(noise - np.median(noise)), SAMPLED_SHARE)
    return float(max(verdicts.t(len(noise) - 1, error_rate) * noise.std(ddof=1), seen))
