"""Takes the two sides of one case to their verdicts."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from jitlap.analysis.paired import comparing, verdicts
from jitlap.analysis.paired.comparing import Evidence, Rule
from jitlap.analysis.timing import merged
from jitlap.jobs.ab.sampler import PairedSampler
from jitlap.measure.context import RunContext
from jitlap.measure.trial import Ended
from jitlap.record.case import Settings
from jitlap.record.comparison import Comparison, Sides
from jitlap.record.metrics import COMPILE_TIME
from jitlap.record.result import RAN
from jitlap.suite.sides import CasePair
from jitlap.worker.clock import LATENCY
from jitlap.worker.protocol import Lengthy, reworded

DEFAULT_BUDGET = 60.0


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


def measure_sides(
    context: RunContext, pair: CasePair, options: AbOptions, log: Path, on_step: Callable[[str], None]
) -> tuple[Sides, list[Comparison]]:
    rows: list[Comparison] = []
    pairs, start = 0, time.monotonic()
    is_measuring, clash = False, None

    def reporter(side: str) -> Callable[[str], None]:
        return lambda doing: None if is_measuring else on_step(reworded(doing, f"{doing} ({side})"))

    with contextlib.ExitStack() as holds:
        context = holds.enter_context(context.holding([pair.base, pair.head], on_step))
        base, head = (
            holds.enter_context(context.trial(case, log.with_suffix(f".{side}.log"), reporter(side)))
            for side, case in (("base", pair.base), ("head", pair.head))
        )
        sampler = PairedSampler(base, head, options.budget or DEFAULT_BUDGET, options.compile_time, holds)
        with contextlib.suppress(Ended):
            sampler.prepare(context.builds)
            if (base.is_compile_only or head.is_compile_only) and not options.compile_time:
                clash = "a case that is only compiled has no latency. Use --compile-time, or `jitlap replay`"
                raise Ended
            is_measuring, start = True, time.monotonic()
            while True:
                doing = f"measuring pair {pairs + 1}"
                on_step(Lengthy(doing) if pairs == 0 or pairs % 10 == 9 else doing)
                sampler.measure_pair()
                pairs, spent = sampler.pairs, time.monotonic() - start
                is_over = options.is_over(pairs, spent)
                if is_over or pairs == 1 or verdicts.is_planned(pairs):
                    measured = [merged([process.metrics for process in side]) for side in sampler.processes]
                    evidence = Evidence(pair.name, measured[0], measured[1], sampler.rounds, spent / pairs, is_over)
                    if clash := _clash(evidence):
                        break
                    rule = _rule(evidence, options, base.launcher.case.settings | head.launcher.case.settings)
                    if (concluded := options.conclusion(evidence, rule)) is not None:
                        rows = concluded
                        break
        first, second = sampler.results()
    seconds = round(time.monotonic() - start, 3) if is_measuring else 0
    sides = Sides(
        case=pair.name, base=first, head=second, rounds=sampler.rounds[:pairs], notes=sampler.notes, seconds=seconds
    )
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
    reason = "; ".join(faults) or clash or "the sides have no metric in common"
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
