"""Says what size of change this machine can resolve, by comparing identical code with itself."""

import importlib.util
import math
from dataclasses import replace

from pydantic import Field

from jitlap.analysis import comparing, verdicts
from jitlap.analysis.comparing import Evidence, Rule
from jitlap.api import job
from jitlap.api.ab import DEFAULT_MARGIN
from jitlap.api.choice import Names, choice, listed
from jitlap.record.ab import Comparison
from jitlap.record.base import Record
from jitlap.record.machine import Machine
from jitlap.record.progress import Progress
from jitlap.runner.bench import Bench
from jitlap.runner.compare import Terms, compare
from jitlap.runner.limits import usable_cores
from jitlap.runner.machine import machine
from jitlap.suite import sides as siding
from jitlap.suite.flags import Given
from jitlap.worker.clock import WHOLE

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
    job.check_positive(budget=budget)
    usual = "onnxruntime" if importlib.util.find_spec("onnxruntime") else "eager"
    given = {"workload": "encoder", "threads": 1, **(settings or {})}
    plan = siding.make(choice(None, (), listed(backends) or usual, given, ()), usable_cores(), {}, {}, ("", ""))
    cache, found = job.cache(), []
    terms = Terms(DEFAULT_MARGIN, verdicts.ERROR_RATE, budget, stops_early=False)
    with Bench.open(cache) as bench:
        for index, matchup in enumerate(plan.cases):
            tell = job.teller(progress, matchup.name, index, len(plan.cases))
            sides, rows = compare(
                replace(bench, is_filed=False), matchup, terms, cache.root / "doctor" / f"noise-{index + 1}.log", tell
            )
            found.append(one := CaseNoise(case=matchup.name, comparison=rows[0]))
            if rows[0].low is not None:
                evidence = Evidence(matchup.name, sides.base.metrics, sides.head.metrics, sides.rounds, 0)
                _estimate(one, comparing.log_ratios(evidence, rows[0].metric), evidence.pairs, sides.seconds)
    return Noise(machine=machine(), noise=found)


def _estimate(found: CaseNoise, values: list[float], pairs: int, seconds: float) -> None:
    """What it takes to find each change nine times in ten. Disturbed pairs count in the time."""
    found.pairs, found.pair_seconds, found.spread = pairs, seconds / pairs, verdicts.deviation(values)
    error_rate = Rule(DEFAULT_MARGIN, verdicts.ERROR_RATE, [WHOLE], ["others"]).error_rate_of(WHOLE)
    for change in _CHANGES:
        margin = DEFAULT_MARGIN if change > DEFAULT_MARGIN else change / 2
        needed = verdicts.pairs_needed(math.log1p(change), found.spread, margin, error_rate, bad_luck=_ONE_TIME_IN_TEN)
        found.resolves.append(
            Reach(change=change, margin=margin, pairs=needed, seconds=needed and needed * seconds / len(values))
        )
