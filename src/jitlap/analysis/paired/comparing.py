"""Judges every metric of a case from the samples of its two sides, and sums up a suite.

A time that a command prints with few digits gets an interval at least as wide as its rounding. The tail is never `same`
if a process made fewer than 20 calls. A count that is always zero on one side, and never on the other, has no ratio: it
gets its verdict once chance would do that less often than the look's error rate. The geometric mean's interval is the
mean of the cases' interval ends, which holds whenever they all do.
"""

import math
import statistics
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from jitlap.analysis.paired import pairs, verdicts
from jitlap.analysis.paired.verdicts import FEWEST_PAIRS, Interval
from jitlap.record import metrics
from jitlap.record.case import Settings
from jitlap.record.comparison import Comparison, Mean, Round, Summary
from jitlap.record.metrics import COMPILE_TIME, LATENCY_TAIL
from jitlap.record.result import Metric
from jitlap.worker.clock import LATENCY

_SECONDARY_SHARE = 0.3  # of a case's error rate, for all its secondary metrics together
_STALL_EVERY = 20
_SUSPICION = 0.05
_PLAIN = 3  # margins


@dataclass(frozen=True)
class Evidence:
    """One process on each side for each pair. `rounds` is empty where they did not take turns in blocks."""

    case: str
    base: dict[str, Metric]
    head: dict[str, Metric]
    rounds: Sequence[Sequence[Round]]
    pair_seconds: float
    is_over: bool = False  # whether the budget is spent

    @property
    def pairs(self) -> int:
        return max(len(metric.samples) for metric in self.base.values())


@dataclass(frozen=True)
class Rule:
    margin: float
    error_rate: float  # of this one case
    primary: Sequence[str]  # the metrics that measuring goes on for
    secondary: Sequence[str] = ()

    def error_rate_of(self, metric: str) -> float:
        share = _SECONDARY_SHARE if self.secondary else 0
        return self.error_rate * (
            (1 - share) / len(self.primary) if metric in self.primary else share / len(self.secondary)
        )

    def margin_of(self, metric: str) -> float:
        return metrics.margin_of(metric, self.margin)


def judged(
    evidence: Evidence, settings: Settings, only: str | None = None, requested: Collection[str] = ()
) -> tuple[list[str], list[str]]:
    """The primary and the secondary metrics of a case, or `only` that one."""
    shared = [name for name in evidence.base if name in evidence.head]
    if only:
        return [name for name in shared if name == only], []
    if "format" in settings and (times := list(filter(metrics.is_latency, shared))):
        # A format's other figures restate the time, or are no cost at all, as a loss is.
        named = [name for name in shared if f"metric.{name}" in settings or f"better.{name}" in settings]
        shared = [name for name in shared if name in (*times, *named, LATENCY_TAIL)]
    if "command" in settings:
        primary = [name for name in shared if name != LATENCY_TAIL or len(shared) == 1]
        return primary, [name for name in shared if name not in primary]
    return metrics.judged_of_model(shared, requested) if LATENCY in shared else ([COMPILE_TIME], [])


def compare(evidence: Evidence, rule: Rule) -> list[Comparison]:
    return [_compare(evidence, rule, metric)[0] for metric in (*rule.primary, *rule.secondary)]


def exactly(case: str, metric: str, base: float, head: float, margin: float) -> Comparison:
    """For a metric that is measured once, since it has no noise."""
    margin, ratio = metrics.margin_of(metric, margin), head / base if base > 0 and head > 0 else None
    row = Comparison(
        case=case, metric=metric, verdict="same", ratio=ratio, low=ratio, high=ratio, pairs=1, margin=margin
    )
    if abs(head - base) > margin * min(base, head):
        row.verdict = "slower" if (head > base) == (metrics.spec_of(metric).better == "lower") else "faster"
        row.reason = f"it went from {base:,g} to {head:,g}"
    return row


def is_settled(evidence: Evidence, rule: Rule) -> bool:
    """Whether measuring can stop: each primary metric has a verdict or can never get one, and no other is suspect."""
    return (
        verdicts.is_planned(evidence.pairs)
        and all(_compare(evidence, rule, name)[1] for name in rule.primary)
        and not any(_is_suspect(evidence, rule, name) for name in rule.secondary)
    )


def is_plain(evidence: Evidence, rule: Rule, metric: str) -> bool:
    """Whether it has no verdict yet, though all its pairs lie far to one side."""
    values, far = log_ratios(evidence, metric), _PLAIN * math.log1p(rule.margin_of(metric))
    values = values or pairs.by_process(evidence.base[metric].samples, evidence.head[metric].samples)
    is_far = all(value > far for value in values) or all(value < -far for value in values)
    return is_far and not _compare(evidence, rule, metric)[1]


def _is_suspect(evidence: Evidence, rule: Rule, metric: str) -> bool:
    """Whether it has no verdict yet, though a plain 95% interval would call it slower."""
    values = log_ratios(evidence, metric)
    if len(values) < FEWEST_PAIRS or any(map(math.isnan, values)):
        return False
    plain = verdicts.verdict(verdicts.interval(values, _SUSPICION), rule.margin_of(metric))
    return plain == "slower" and not _compare(evidence, rule, metric)[1]


def log_ratios(evidence: Evidence, metric: str) -> list[float]:
    return _ratios_and_noise(evidence, metric, None)[0]


def _ratios_and_noise(evidence: Evidence, metric: str, count: int | None) -> tuple[list[float], float]:
    base, head = evidence.base[metric].samples[:count], evidence.head[metric].samples[:count]
    if evidence.rounds and metrics.is_latency(metric):
        return pairs.by_round(base, head, evidence.rounds[:count])
    return pairs.by_process(base, head), 0


def _compare(evidence: Evidence, rule: Rule, metric: str) -> tuple[Comparison, bool]:
    """Also whether more pairs would change nothing."""
    base, head = evidence.base[metric], evidence.head[metric]
    margin, error_rate = rule.margin_of(metric), rule.error_rate_of(metric)
    row = Comparison(case=evidence.case, metric=metric, verdict="unsure", margin=margin, primary=metric in rule.primary)
    # A figure that was printed as 12 ms may have been 11.5 or 12.5, however often it was printed.
    rounding = sum(side.resolution / 2 / side.value for side in (base, head) if side.resolution and side.value > 0)
    values: list[float] = []
    is_rounded = False
    for look in verdicts.looks(evidence.pairs, evidence.is_over):
        (values, noise), row.pairs = _ratios_and_noise(evidence, metric, look.pairs), look.pairs
        if any(map(math.isnan, values)):
            row.ratio = row.low = row.high = None
            return row, _judge_zeros(row, evidence, error_rate)
        if len(values) < FEWEST_PAIRS:
            row.low = row.high = None
            continue
        interval = verdicts.interval(values, error_rate * look.share, noise)
        is_rounded = interval.half_width < rounding
        interval = Interval(interval.centre, min(max(interval.half_width, rounding), 100))
        row.ratio, row.low, row.high = math.exp(interval.centre), math.exp(interval.low), math.exp(interval.high)
        cost = interval if base.better == "lower" else Interval(-interval.centre, interval.half_width)
        row.verdict = verdicts.verdict(cost, margin)
        if row.verdict != "unsure":
            break
    if row.low is None:
        row.ratio = math.exp(statistics.median(values or pairs.by_process(base.samples, head.samples)))
    if row.verdict == "same" and metric == LATENCY_TAIL:
        calls = min(len(process) for side in (evidence.base, evidence.head) for process in side[LATENCY].samples)
        if calls < _STALL_EVERY:
            row.verdict = "unsure"
            row.reason = f"a process made only {calls} calls, too few to show a stall on every twentieth"
    elif row.verdict == "unsure":
        _explain(row, values, rounding, error_rate, evidence.pair_seconds)
    return row, row.verdict != "unsure" or is_rounded


def _judge_zeros(row: Comparison, evidence: Evidence, error_rate: float) -> bool:
    """A metric with no ratio has changed if one side is zero in every pair and the other in none."""
    sides = evidence.base[row.metric], evidence.head[row.metric]
    low, high = sorted(sides, key=lambda side: side.value)
    zeros, others = ([statistics.median(calls) for calls in side.samples] for side in (low, high))
    row.reason = "it has values of zero or less, which have no ratio"
    if any(zeros) or min(others) <= (low.resolution or 0):
        return True
    look = verdicts.looks(evidence.pairs, evidence.is_over)[-1]
    row.pairs = look.pairs
    # On identical sides, a pair falls one given way with a chance of at most a quarter.
    if look.pairs >= FEWEST_PAIRS and 2 * 0.25**look.pairs <= error_rate * look.share:
        has_risen = low is sides[0]
        row.verdict = "slower" if has_risen == (low.better == "lower") else "faster"
        row.reason = f"it {'rose from' if has_risen else 'fell to'} zero in every pair"
    return row.verdict != "unsure"


def _explain(row: Comparison, values: list[float], rounding: float, error_rate: float, pair_seconds: float) -> None:
    """Says why there is no verdict, and what would bring one."""
    assert row.ratio is not None
    centre, limit, lost = math.log(row.ratio), math.log1p(row.margin), row.pairs - len(values)
    if verdicts.verdict(Interval(centre, rounding), row.margin) == "unsure":
        row.reason = f"the command prints it with too few digits, which hides up to {rounding:.1%}"
        return
    spread = verdicts.deviation(values) if len(values) > 1 else 0.0
    if lost > row.pairs / 4 or (lost and len(values) < FEWEST_PAIRS):
        row.reason = f"other work on the machine disturbed {lost} of {row.pairs} pairs"
    elif len(values) < FEWEST_PAIRS:
        row.reason = f"the budget ended after {row.pairs} of the {FEWEST_PAIRS} pairs that a verdict needs"
    elif spread < limit and abs(abs(centre) - limit) < limit / 2:
        row.reason = f"the change is close to the margin of {row.margin:.1%}"
    else:
        row.reason = f"pairs vary by {spread:.1%}, against a margin of {row.margin:.1%}"
    if needed := verdicts.pairs_needed(centre, spread, row.margin, error_rate, more_than=len(values)):
        row.more_seconds = round((needed - len(values)) * pair_seconds * row.pairs / max(len(values), 1), 1)


def summarise(comparisons: Sequence[Comparison]) -> Summary:
    """The intervals all hold at once, so the mean of their ends is an interval for the mean."""
    by_metric: dict[str, list[tuple[float, float, float]]] = {}
    for row in comparisons:
        if row.ratio and row.low and row.high:
            by_metric.setdefault(row.metric, []).append((row.ratio, row.low, row.high))
    means = {}
    for metric, rows in by_metric.items():
        ratio, low, high = map(statistics.geometric_mean, zip(*rows, strict=True))
        means[metric] = Mean(ratio=ratio, low=low, high=high, cases=len(rows))
    return Summary(verdicts=Counter(row.verdict for row in comparisons), geometric_means=means)
