"""Says what size of change this machine can resolve, by comparing identical code with itself."""

import math
from dataclasses import replace

from pydantic import Field

from jitlap.analysis.paired import comparing, verdicts
from jitlap.analysis.paired.comparing import Evidence, Rule
from jitlap.errors import check_positive
from jitlap.host.limits import usable_cores
from jitlap.host.machine import machine
from jitlap.jobs.ab.measurement import AbOptions, measure_sides
from jitlap.measure.context import RunContext, prepared_cache
from jitlap.pipeline.choice import Names, choice, listed
from jitlap.record.base import Record
from jitlap.record.case import BASELINE
from jitlap.record.comparison import Comparison
from jitlap.record.machine import Machine
from jitlap.record.metrics import DEFAULT_MARGIN
from jitlap.record.progress import CaseProgress, Progress
from jitlap.suite import registry
from jitlap.suite.flags import Given
from jitlap.suite.sides import make
from jitlap.worker.clock import LATENCY

_CHANGES = (0.10, 0.05, 0.03, 0.02, 0.01, 0.005)
_ONE_TIME_IN_TEN = 1.28  # standard errors


class Reach(Record):
    change: float
    margin: float
    pairs: int | None
    seconds: float | None


class CaseNoise(Record):
    case: str
    comparison: Comparison
    pairs: int = 0
    pair_seconds: float | None = None
    spread: float | None = None
    resolves: list[Reach] = Field(default_factory=list)


class Noise(Record):
    machine: Machine
    noise: list[CaseNoise]


def noise(
    backends: Names = (), *, settings: Given | None = None, budget: float = 20, progress: Progress | None = None
) -> Noise:
    """Measures identical sides for `budget` seconds, and works out how long `ab` needs to find changes of each size.

    By default it runs the workload `encoder` with one thread, on ONNX Runtime or else in eager mode.
    """
    check_positive(budget=budget)
    usual = name if registry.is_installed(name := registry.default_backend("onnx")) else BASELINE
    given = {"workload": "encoder", "threads": 1, **(settings or {})}
    plan = make(choice(None, (), listed(backends) or usual, given, ()), usable_cores(), {}, {}, ("", ""))
    cache, cases = prepared_cache(), []
    terms = AbOptions(DEFAULT_MARGIN, verdicts.ERROR_RATE, budget, stops_early=False)
    with RunContext.open(cache) as context:
        for index, pair in enumerate(plan.cases):
            on_step = CaseProgress(progress, pair.name, index, len(plan.cases))
            sides, rows = measure_sides(
                replace(context, is_filed=False), pair, terms, cache.root / "doctor" / f"noise-{index + 1}.log", on_step
            )
            cases.append(case := CaseNoise(case=pair.name, comparison=rows[0]))
            if rows[0].low is not None:
                evidence = Evidence(pair.name, sides.base.metrics, sides.head.metrics, sides.rounds, 0)
                _estimate(case, comparing.log_ratios(evidence, rows[0].metric), evidence.pairs, sides.seconds)
    return Noise(machine=machine(), noise=cases)


def _estimate(case: CaseNoise, values: list[float], pairs: int, seconds: float) -> None:
    """What it takes to find each change nine times in ten. Disturbed pairs count in the time."""
    case.pairs, case.pair_seconds, case.spread = pairs, seconds / pairs, verdicts.deviation(values)
    error_rate = Rule(DEFAULT_MARGIN, verdicts.ERROR_RATE, [LATENCY], ["others"]).error_rate_of(LATENCY)
    for change in _CHANGES:
        margin = DEFAULT_MARGIN if change > DEFAULT_MARGIN else change / 2
        needed = verdicts.pairs_needed(math.log1p(change), case.spread, margin, error_rate, bad_luck=_ONE_TIME_IN_TEN)
        case.resolves.append(
            Reach(change=change, margin=margin, pairs=needed, seconds=needed and needed * seconds / len(values))
        )
