"""Summaries of timing samples."""

import math
import statistics
from collections.abc import Mapping, Sequence

from jitlap.record.metrics import spec_of
from jitlap.record.result import Metric

_DRIFT = 1.25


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
