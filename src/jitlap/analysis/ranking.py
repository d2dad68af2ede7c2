"""Ranks the cases of one workload: speed-ups with intervals, and which cannot be told from the fastest.

docs/timing.md has an outline.

A round gives the ratio of two blocks' medians. The speed-up is the interquartile mean over the ten quickest rounds,
each judged with its two neighbours. The interval adds up, in squares, the t interval of those ten, 2.4% for the luck of
two processes with their memory layout, and half of what the ten still lost. That is the larger of their excess over the
best block, and the crowding of their CPUs by another hardware thread, which a virtual machine is not told of.

A probe of the calling thread's CPU follows each block: crowding slows a loop of bytecode, but not a chain of additions.
Their ratio is held against the lowest that the CPU has shown in a week, which the cache keeps. Time that the threads
queued for a CPU adds to it. Crowding goes unseen if it has never let up, or is only under the other threads.
"""

import math
import statistics
from collections.abc import Sequence

from jitlap.analysis.paired.pairs import middle_mean
from jitlap.analysis.paired.verdicts import Interval, t
from jitlap.record.case import BASELINE, Settings, is_variant
from jitlap.record.result import Result, SpeedUp, Turns
from jitlap.worker.clock import LATENCY

_ERROR_RATE = 0.05
_CALMEST = 10  # rounds
_BIAS = 0.024  # how far the luck of two processes moves their ratio, 95% of the time
_DISTURBANCE = 0.5  # how far the ratio may be off, as a share of what the calmest rounds still lost
_ONE_COMPILER = 0.2  # a crowded core slows two cases of one compiler nearly alike
_APART = math.log(2)  # on a shared machine, identical code that was timed apart can differ by half
_PRIOR_PAIRS = 4  # the weight of the figures above, against the scatter that several pairs of processes show


def precedence(settings: Settings) -> tuple[bool, int]:
    """The first case with the least of this is the baseline: eager as plain as it comes, or else the first of all."""
    if settings.get("backend") != BASELINE:
        return True, 0
    return False, sum(map(is_variant, settings))


def is_one_compiler(base: Settings, other: Settings) -> bool:
    return all(base.get(key) == other.get(key) for key in ("backend", "device", "threads"))


def is_rankable(result: Result) -> bool:
    latency = result.metrics.get(LATENCY)
    return result.status == "ok" and "command" not in result.settings and latency is not None and latency.value > 0


def rank(results: Sequence[Result], baseline: Result | None = None) -> None:
    """Sets `baseline`, `speed_up` and `fastest` in those that have a speed."""
    if not (ranked := list(filter(is_rankable, results))):
        return
    baseline = baseline or min(ranked, key=lambda result: precedence(result.settings))
    gains = [Interval(0, 0) if result is baseline else _gain(baseline, result) for result in ranked]
    best = max(gain.low for gain in gains)
    for result, gain in zip(ranked, gains, strict=True):
        result.baseline, result.fastest = baseline.case, gain.high >= best
        result.speed_up = SpeedUp(value=math.exp(gain.centre), low=math.exp(gain.low), high=math.exp(gain.high))


def ranked(results: Sequence[Result]) -> list[Result]:
    """With a ranking for those that were stored without one."""
    results = [result.model_copy() if is_rankable(result) and not result.speed_up else result for result in results]
    contests: dict[object, list[Result]] = {}
    for result in results:
        if is_rankable(result) and not result.speed_up:
            machine = result.machine and (result.machine.cpu, result.machine.usable_cores, result.machine.gpus)
            contests.setdefault((result.work, repr(machine)), []).append(result)
    for contest in contests.values():
        rank(contest)
    return results


def in_turns(base: Turns, other: Turns, is_alike: bool) -> Interval:
    """From the rounds in which the machine was quickest, since other work slows some compilers more than others."""
    rounds = [(math.log(a), math.log(b)) for a, b in zip(base.medians, other.medians, strict=False)]
    sums = [sum(both) for both in rounds]
    # A round's neighbours count too, so that one lucky block is not taken for a calm machine.
    calm = sorted(range(len(rounds)), key=lambda at: statistics.fmean(sums[max(at - 1, 0) : at + 2]))[:_CALMEST]
    gains = [rounds[at][0] - rounds[at][1] for at in calm]
    noise = t(len(gains) - 1, _ERROR_RATE) * statistics.stdev(gains) / math.sqrt(len(gains))
    lost = max(statistics.median(side[at] for at in calm) - min(side) for side in zip(*rounds, strict=True))
    crowding = max(statistics.fmean(own.crowding[at] for at in calm) if own.crowding else 0 for own in (base, other))
    disturbance = max(lost, crowding * (_ONE_COMPILER if is_alike else 1))
    return Interval(middle_mean(gains), math.hypot(_BIAS, noise, _DISTURBANCE * disturbance))


def _gain(baseline: Result, other: Result) -> Interval:
    groups, is_alike = {own.group: own for own in baseline.turns}, is_one_compiler(baseline.settings, other.settings)
    if pairs := [in_turns(groups[own.group], own, is_alike) for own in other.turns if own.group in groups]:
        return _pooled(pairs)
    latencies = baseline.metrics[LATENCY], other.metrics[LATENCY]
    sides = ([*map(statistics.median, latency.samples)] or [latency.value] for latency in latencies)
    return _pooled([Interval(math.log(a / b), _APART) for a, b in zip(*sides, strict=False)])


def _pooled(pairs: Sequence[Interval]) -> Interval:
    """One pair keeps its own interval. The more there are, the more their own scatter decides."""
    centre, freedom = statistics.fmean(pair.centre for pair in pairs), _PRIOR_PAIRS + len(pairs) - 1
    expected = statistics.fmean((pair.half_width / t(_PRIOR_PAIRS, _ERROR_RATE)) ** 2 for pair in pairs)
    variance = (_PRIOR_PAIRS * expected + sum((pair.centre - centre) ** 2 for pair in pairs)) / freedom
    return Interval(centre, t(freedom, _ERROR_RATE) * math.sqrt(variance / len(pairs)))
