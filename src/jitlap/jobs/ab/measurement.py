"""Takes the two sides of one case to their verdicts."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from jitlap.analysis.paired import comparing, verdicts
from jitlap.analysis.paired.comparing import Evidence, Rule
from jitlap.analysis.timing import merged
from jitlap.jobs.ab.sampler import PairedSampler
from jitlap.measure.context import RunContext
from jitlap.measure.trial import Ended
from jitlap.record.ab import Comparison, Sides
from jitlap.record.case import Settings
from jitlap.record.result import RAN
from jitlap.suite.sides import CasePair
from jitlap.worker.clock import LATENCY
from jitlap.worker.generation import FIRST_TOKEN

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

    def stops(self, evidence: Evidence, rule: Rule) -> bool:
        if evidence.is_over:
            return bool(self.budget) or not _lacks_calm_pairs(evidence, rule)
        return not rule.primary or (self.stops_early and comparing.is_settled(evidence, rule))


def measure_sides(
    context: RunContext, pair: CasePair, terms: AbOptions, log: Path, on_step: Callable[[str], None]
) -> tuple[Sides, list[Comparison]]:
    rows: list[Comparison] = []
    pairs, start = 0, time.monotonic()
    is_measuring, clash = False, None

    def reporter(side: str) -> Callable[[str], None]:
        return lambda doing: None if is_measuring else on_step(f"{doing} ({side})")

    with contextlib.ExitStack() as holds:
        context = holds.enter_context(context.holding([pair.base, pair.head], on_step))
        base, head = (
            holds.enter_context(context.trial(case, log.with_suffix(f".{side}.log"), reporter(side)))
            for side, case in (("base", pair.base), ("head", pair.head))
        )
        duel = PairedSampler(base, head, terms.budget or DEFAULT_BUDGET, terms.compile_time, holds)
        with contextlib.suppress(Ended):
            duel.rehearse(context.builds)
            if (base.is_compile_only or head.is_compile_only) and not terms.compile_time:
                clash = "a case that is only compiled has no latency. Use --compile-time, or `jitlap replay`"
                raise Ended
            is_measuring, start = True, time.monotonic()
            while True:
                on_step(f"measuring pair {pairs + 1}")
                duel.measure_pair()
                pairs, spent = pairs + 1, time.monotonic() - start
                is_over = terms.is_over(pairs, spent)
                if is_over or pairs == 1 or verdicts.is_planned(pairs):
                    measured = [merged([process.metrics for process in side]) for side in duel.processes]
                    evidence = Evidence(pair.name, measured[0], measured[1], duel.rounds, spent / pairs, is_over)
                    if clash := _clash(evidence):
                        break
                    rule = _rule(evidence, terms, base.launcher.case.settings | head.launcher.case.settings)
                    if terms.stops(evidence, rule):
                        rows = comparing.compare(evidence, rule)
                        break
        first, second = duel.results()
    seconds = round(time.monotonic() - start, 3) if is_measuring else 0
    sides = Sides(
        case=pair.name, base=first, head=second, rounds=duel.rounds[:pairs], notes=duel.notes, seconds=seconds
    )
    sides.notes += [
        f"{name} is right: against {one.accuracy.reference}, its error is {one.accuracy.error or 0:.1e}"
        for name, one in sides.results.items()
        if one.status == "ok" and one.accuracy and one.settings.keys() & {"reference", "expected"}
    ]
    for row in rows:
        row.outputs_differ = duel.outputs_differ
    if rows:
        return sides, rows
    faults = [f"{name} is {one.status}: {one.reason}" for name, one in sides.results.items() if one.status not in RAN]
    reason = "; ".join(faults) or clash or "the sides have no metric in common"
    return sides, [broken(pair.name, terms, reason)]


def broken(case: str, terms: AbOptions, reason: str) -> Comparison:
    return Comparison(case=case, metric=LATENCY, verdict="broken", margin=terms.margin, reason=reason)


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


def _rule(evidence: Evidence, terms: AbOptions, settings: Settings) -> Rule:
    shared = [name for name in evidence.base if name in evidence.head]
    if terms.only:
        return Rule(terms.margin, terms.error_rate, [name for name in shared if name == terms.only])
    if "format" in settings and (times := [name for name in shared if name.rpartition(".")[2] == LATENCY]):
        # A format's other figures restate the time, or are no cost at all, as a loss is.
        named = [name for name in shared if f"metric.{name}" in settings or f"better.{name}" in settings]
        shared = [name for name in shared if name in (*times, *named, f"{LATENCY}_tail")]
    if "command" in settings:
        primary = [name for name in shared if name != f"{LATENCY}_tail" or len(shared) == 1]
        return Rule(terms.margin, terms.error_rate, primary, [name for name in shared if name not in primary])
    if LATENCY not in shared:
        return Rule(terms.margin, terms.error_rate, ["compile_time"])
    primary = [LATENCY, *(["compile_time"] if terms.compile_time else [])]
    # A language model's two stages are its latency and its time to the first token over again.
    stages = [FIRST_TOKEN] if FIRST_TOKEN in shared else [name for name in shared if name.endswith(f".{LATENCY}")]
    return Rule(terms.margin, terms.error_rate, primary, [f"{LATENCY}_tail", "peak_memory", *stages])
