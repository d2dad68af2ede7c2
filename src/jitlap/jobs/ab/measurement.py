"""Takes the two sides of one case to their verdicts."""

import contextlib
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from jitlap.analysis.paired import comparing, verdicts
from jitlap.analysis.paired.comparing import Evidence, Rule
from jitlap.analysis.timing import merged
from jitlap.jobs.ab.sampler import PairedSampler
from jitlap.measure import bounds
from jitlap.measure.context import RunContext
from jitlap.measure.timing import ProcessSamples
from jitlap.measure.trial import Ended, Trial
from jitlap.record.case import Settings
from jitlap.record.comparison import Comparison, Sides
from jitlap.record.metrics import COMPILE_TIME, WARM_START, is_compile_time, is_exact
from jitlap.record.result import RAN, Metric
from jitlap.suite.sides import CasePair
from jitlap.worker.clock import LATENCY
from jitlap.worker.protocol import Lengthy, reworded

DEFAULT_BUDGET = 60.0
_LARGE_GAP, _LEAST_GAP_S = math.log(1.2), 0.1
_COMPILE_SHARE = 0.3  # of a case's error rate, if its first compiles are far apart


@dataclass(frozen=True)
class AbOptions:
    """With no `budget`, the default one stretches to the fewest pairs that can decide."""

    margin: float
    error_rate: float
    budget: float | None = None
    compile_time: bool = False
    stops_early: bool = True
    only: str | None = None  # the one metric to judge

    def is_over(self, pairs: int, spent: float) -> bool:
        """A pair is started if at least half of it fits."""
        has_enough = bool(self.budget) or pairs >= verdicts.FEWEST_PAIRS
        return has_enough and spent + spent / pairs / 2 > (self.budget or DEFAULT_BUDGET)

    def conclusion(self, evidence: Evidence, rule: Rule) -> list[Comparison] | None:
        """The verdicts, or none while measuring must go on."""
        if self._is_due_a_verdict(evidence, rule):
            evidence = replace(evidence, is_over=False)
        return comparing.compare(evidence, rule) if self._stops(evidence, rule) else None

    def _is_due_a_verdict(self, evidence: Evidence, rule: Rule) -> bool:
        """Whether a spent budget stretches, because every pair so far shows one large change."""
        if not (self.stops_early and evidence.is_over and evidence.pairs < 2 * verdicts.FEWEST_PAIRS):
            return False
        return any(comparing.is_plain(evidence, rule, metric) for metric in rule.primary)

    def _stops(self, evidence: Evidence, rule: Rule) -> bool:
        if evidence.is_over:
            return bool(self.budget) or not _lacks_calm_pairs(evidence, rule)
        return not rule.primary or (self.stops_early and comparing.is_settled(evidence, rule))


class _Measurement:
    """`rows` has the verdicts so far, and `clash` says why there can be none."""

    def __init__(self, name: str, trials: list[Trial], sampler: PairedSampler, on_step: Callable[[str], None]) -> None:
        self._name, self._trials, self._sampler, self._on_step = name, trials, sampler, on_step
        self.rows: list[Comparison] = []
        self.clash: str | None = None

    def take(self, options: AbOptions) -> None:
        only, is_model = options.only or "", not any(trial.is_command for trial in self._trials)
        scores = [trial.facts.scores.get(only) for trial in self._trials]
        if is_model and (is_compile_time(only) or (only == WARM_START and all(scores))):
            self.rows = self._compile(options, only)
        elif only != WARM_START and scores[0] is not None and scores[1] is not None:
            self.rows = [comparing.exactly(self._name, only, scores[0], scores[1], options.margin)]
        elif any(trial.is_compile_only for trial in self._trials) and not (options.compile_time or only):
            self.clash = "a case that is only compiled has no latency. Use --compile-time, or `jitlap replay`"
        elif is_model and not (only or options.compile_time) and options.stops_early and (gap := self._compile_gap()):
            self.rows = self._time(replace(options, error_rate=options.error_rate * (1 - _COMPILE_SHARE)))
            for row in self._compile(
                replace(options, error_rate=options.error_rate * _COMPILE_SHARE), COMPILE_TIME, gap
            ):
                row.primary = row.verdict in ("slower", "faster")
                self.rows.append(row)
        else:
            self.rows = self._time(options)

    def _time(self, options: AbOptions) -> list[Comparison]:
        sampler, start = self._sampler, time.monotonic()
        base, head = (trial.launcher.case.settings for trial in self._trials)
        while True:
            self._announce("measuring", sampler.pairs)
            sampler.measure_pair()
            pairs, spent = sampler.pairs, time.monotonic() - start
            if (is_over := options.is_over(pairs, spent)) or pairs == 1 or verdicts.is_planned(pairs):
                before, after = map(_metrics, sampler.processes)
                evidence = Evidence(self._name, before, after, sampler.rounds, spent / pairs, is_over)
                if clash := _clash(evidence):
                    self.clash = clash
                    return []
                if (rows := options.conclusion(evidence, _rule(evidence, options, base | head))) is not None:
                    return rows

    def _compile_gap(self) -> float:
        """The logarithm of the first compiles' ratio, if that is worth more of them. Two compilers always differ."""
        before, after = self._sampler.first_compiles
        is_one_compiler = len({trial.launcher.case.settings["backend"] for trial in self._trials}) == 1
        gap = math.log(after / before) if is_one_compiler and abs(after - before) > _LEAST_GAP_S else 0
        return gap if abs(gap) > _LARGE_GAP else 0

    def _compile(self, options: AbOptions, metric: str, gap: float = 0) -> list[Comparison]:
        """The first compiles stay out of the verdict, since they were chosen for their `gap`. It may prove a fluke."""
        start, pairs = time.monotonic(), 0
        while True:
            self._announce("compiling", pairs)
            before, after = map(_metrics, self._sampler.compile_pair(is_warm=metric == WARM_START))
            pairs, spent = pairs + 1, time.monotonic() - start
            if metric not in before or metric not in after:
                return []
            evidence = Evidence(self._name, before, after, [], spent / pairs, options.is_over(pairs, spent))
            if rows := options.conclusion(evidence, Rule(options.margin, options.error_rate, [metric])):
                return rows
            ratios = comparing.log_ratios(evidence, metric)
            if gap and pairs > 1 and math.copysign(1, gap) * statistics.median(ratios) < _LARGE_GAP / 2:
                return []

    def _announce(self, verb: str, done: int) -> None:
        doing = f"{verb} pair {done + 1}"
        self._on_step(Lengthy(doing) if done == 0 or done % 10 == 9 else doing)


def _metrics(processes: list[ProcessSamples]) -> dict[str, Metric]:
    return merged([process.metrics for process in processes])


def measure_sides(
    context: RunContext, pair: CasePair, options: AbOptions, log: Path, on_step: Callable[[str], None]
) -> tuple[Sides, list[Comparison]]:
    start: float | None = None

    def reporter(side: str) -> Callable[[str], None]:
        return lambda doing: None if start else on_step(reworded(doing, f"{doing} ({side})"))

    with contextlib.ExitStack() as holds:
        context = holds.enter_context(context.holding([pair.base, pair.head], on_step))
        trials = [
            holds.enter_context(context.trial(case, log.with_suffix(f".{side}.log"), reporter(side)))
            for side, case in (("base", pair.base), ("head", pair.head))
        ]
        for trial in trials:
            is_wanted = options.only == WARM_START or is_exact(options.only or "")
            trial.is_thorough = is_wanted or bounds.need_more(trial.launcher.case.settings)
        sampler = PairedSampler(trials[0], trials[1], options.budget or DEFAULT_BUDGET, options.compile_time, holds)
        measurement = _Measurement(pair.name, trials, sampler, on_step)
        with contextlib.suppress(Ended):
            sampler.prepare(context.builds)
            start = time.monotonic()
            measurement.take(options)
        first, second = sampler.results()
    rows, clash = [] if any(trial.fault for trial in trials) else measurement.rows, measurement.clash
    seconds, rounds = round(time.monotonic() - start, 3) if start else 0, sampler.rounds[: sampler.pairs]
    sides = Sides(case=pair.name, base=first, head=second, rounds=rounds, notes=sampler.notes, seconds=seconds)
    sides.notes += [
        f"{name} is right: against {result.accuracy.reference}, its error is {result.accuracy.error or 0:.1e}"
        for name, result in sides.results.items()
        if result.status == "ok" and result.accuracy and result.settings.keys() & {"reference", "expected"}
    ]
    for row in rows:
        row.outputs_differ = sampler.outputs_differ
    if rows:
        return sides, rows
    faults = [
        f"{name} is {result.status}: {result.reason}"
        for name, result in sides.results.items()
        if result.status not in RAN
    ]
    lacking = f"the sides have no {options.only or 'metric'} in common"
    reason = "; ".join(faults) or clash or lacking
    return sides, [broken(pair.name, options, reason)]


def broken(case: str, options: AbOptions, reason: str) -> Comparison:
    return Comparison(case=case, metric=LATENCY, verdict="broken", margin=options.margin, reason=reason)


def _lacks_calm_pairs(evidence: Evidence, rule: Rule) -> bool:
    """The default budget also stretches to replace disturbed pairs, up to a point."""
    counts = (len(comparing.log_ratios(evidence, metric)) for metric in rule.primary)
    return evidence.pairs < 2 * verdicts.FEWEST_PAIRS and any(count < verdicts.FEWEST_PAIRS for count in counts)


def _clash(evidence: Evidence) -> str | None:
    for name, base in evidence.base.items():
        if (head := evidence.head.get(name, base)).unit != base.unit:
            units = f"{base.unit or 'no unit'} on base and in {head.unit or 'no unit'} on head"
            return f"{name} is in {units}. Print it in like units"
    return None


def _rule(evidence: Evidence, options: AbOptions, settings: Settings) -> Rule:
    requested = [COMPILE_TIME] if options.compile_time else []
    return Rule(options.margin, options.error_rate, *comparing.judged(evidence, settings, options.only, requested))
