"""Summaries of timing samples, and speed-ups between results."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jitlap.record.case import BASELINE
from jitlap.record.metrics import spec_of
from jitlap.record.result import Metric, Result
from jitlap.worker.clock import LATENCY

_DRIFT = 1.25
_VARIANTS = ("opt.", "env.", "python", "pip", "git", "launcher", "cwd")


def median_metric(samples: list[list[float]], unit: str) -> Metric:
    """A metric from each process's samples."""
    return Metric(
        value=statistics.median(sample for process in samples for sample in process), unit=unit, samples=samples
    )


def measured(samples: Mapping[str, Sequence[float]]) -> dict[str, Metric]:
    """Metrics of jitlap's own from one process's samples, with the units and directions of their entries."""
    return {
        name: Metric(
            value=statistics.median(values), unit=spec_of(name).unit, better=spec_of(name).better, samples=[[*values]]
        )
        for name, values in samples.items()
        if values
    }


def merged(processes: Sequence[dict[str, Metric]]) -> dict[str, Metric]:
    """The metrics that every process has, with each one's samples."""
    joined = {}
    for name, first in processes[0].items():
        alike = [process[name] for process in processes if name in process and process[name].unit == first.unit]
        if len(alike) == len(processes):
            metric = joined[name] = median_metric(
                [samples for metric in alike for samples in metric.samples], first.unit
            )
            metric.better = first.better
            metric.resolution = min((own.resolution for own in alike if own.resolution), default=None)
    return joined


def tail(samples: Sequence[float]) -> float:
    """The mean of the slowest tenth."""
    return statistics.fmean(sorted(samples)[-math.ceil(len(samples) / 10) :])


def spread(metric: Metric) -> float | None:
    """Half the interquartile range of all the samples, as a share of their median."""
    pooled = [sample for process in metric.samples for sample in process]
    if len(pooled) < 2:
        return None
    low, _, high = statistics.quantiles(pooled, n=4, method="inclusive")
    return (high - low) / 2 / abs(metric.value) if metric.value else None


def drift(samples: Sequence[float]) -> float | None:
    """The last third's median over the first third's, if they differ by more than a quarter."""
    third = len(samples) // 3
    if third < 3:
        return None
    ratio = statistics.median(samples[-third:]) / statistics.median(samples[:third])
    return None if 1 / _DRIFT < ratio < _DRIFT else ratio


@dataclass(frozen=True)
class SpeedUp:
    ratio: float
    interval: tuple[float, float] | None  # 95%, known only when both sides ran in several processes


def speed_up(baseline: Metric, other: Metric) -> SpeedUp:
    """Welch's interval on the logarithms of the processes' medians. Calls in one process are not independent."""
    sides = [[math.log(statistics.median(process)) for process in metric.samples] for metric in (baseline, other)]
    if min(map(len, sides)) < 2:
        return SpeedUp(baseline.value / other.value, None)
    from scipy.special import stdtrit

    centre = statistics.fmean(sides[0]) - statistics.fmean(sides[1])
    variances = [statistics.variance(side) / len(side) for side in sides]
    half = 0.0
    if total := sum(variances):
        freedom = total**2 / sum(variance**2 / (len(side) - 1) for variance, side in zip(variances, sides, strict=True))
        half = float(stdtrit(freedom, 0.975)) * math.sqrt(total)
    return SpeedUp(math.exp(centre), (math.exp(centre - half), math.exp(centre + half)))


def speed_ups(results: Sequence[Result]) -> dict[str, SpeedUp]:
    """By case name, each checked result's speed-up over plain eager on the same work."""

    def work(result: Result) -> str:
        kept = ("workload", "device", "precision", "threads", "copies")
        own = sorted(
            setting for setting in result.settings.items() if setting[0] in kept or setting[0].startswith("param.")
        )
        return repr([own, result.machine and (result.machine.cpu, result.machine.usable_cores, result.machine.gpus)])

    def extras(result: Result) -> set[tuple[str, object]]:
        return {setting for setting in result.settings.items() if setting[0].startswith(_VARIANTS)}

    checked = [result for result in results if result.status == "ok" and result.accuracy and result.metrics]
    eagers: dict[str, list[Result]] = {}
    for result in checked:
        if result.settings["backend"] == BASELINE and not any(key.startswith("opt.") for key in result.settings):
            eagers.setdefault(work(result), []).append(result)
    gains = {}
    for result in checked:
        # A variable can change the work, so the baseline has none that this case lacks, and as many as it can.
        fitting = [eager for eager in eagers.get(work(result), []) if extras(eager) <= extras(result)]
        if fitting:
            baseline = max(fitting, key=lambda eager: len(extras(eager)))
            gains[result.case] = (
                SpeedUp(1.0, None)
                if baseline is result
                else speed_up(baseline.metrics[LATENCY], result.metrics[LATENCY])
            )
    return gains
