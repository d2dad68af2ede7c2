"""The data of each chart, in the unit that reads best. static/charts.js draws them."""

import math
import statistics
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from jitlap.record.board import Curve
from jitlap.record.result import Metric, Result, Training
from jitlap.record.units import scale_for
from jitlap.worker.clock import LATENCY

Chart = dict[str, Any]

_MOST_SAMPLES = 300


def rounded(values: Iterable[float], size: float = 1) -> list[float | None]:
    return [float(f"{value / size:.5g}") if math.isfinite(value) else None for value in values]


def curve(sweep: Curve) -> Chart:
    size, unit = scale_for(statistics.median(y for line in sweep.lines.values() for _, y in line), "s")
    lines = [
        {"name": name, "x": [x for x, _ in line], "y": rounded((y for _, y in line), size)}
        for name, line in sweep.lines.items()
    ]
    is_log = all(x > 0 and y > 0 for line in sweep.lines.values() for x, y in line)
    return {"kind": "lines", "x": sweep.param, "y": f"latency, {unit}", "lines": lines, "log": is_log, "ticks": True}


def losses(training: Training) -> Chart:
    line = {"name": "loss", "x": list(range(1, len(training.losses) + 1)), "y": training.losses}
    return {"kind": "lines", "x": "step", "y": "loss", "lines": [line], "log": False, "ticks": False}


def tradeoffs(results: Iterable[Result]) -> Iterator[tuple[str, Chart, list[Result]]]:
    """Latency against what quantising lost, for each workload that jitlap quantised. A float model loses nothing."""
    by_work: dict[str, list[Result]] = {}
    for result in results:
        if LATENCY in result.metrics and (result.quantisation is None or result.quantisation.loss is not None):
            by_work.setdefault(result.work, []).append(result)
    for work, timed in by_work.items():
        if any(result.quantisation for result in timed):
            size, unit = scale_for(statistics.median(result.metrics[LATENCY].value for result in timed), "s")
            lines = []
            for backend in dict.fromkeys(result.settings["backend"] for result in timed):
                own = [result for result in timed if result.settings["backend"] == backend]
                losses = rounded((result.quantisation and result.quantisation.loss) or 0 for result in own)
                latencies, labels = (
                    (result.metrics[LATENCY].value for result in own),
                    [result.settings["precision"] for result in own],
                )
                lines.append({"name": backend, "x": losses, "y": rounded(latencies, size), "labels": labels})
            yield (
                work,
                {
                    "kind": "tradeoff",
                    "x": "loss: relative RMS against the float model",
                    "y": f"latency, {unit}",
                    "lines": lines,
                },
                timed,
            )


def distributions(sides: Mapping[str, Result]) -> Chart | None:
    """Of the latency, or else of the first metric with several samples."""
    several = [name for result in sides.values() for name, metric in result.metrics.items() if _count(metric) > 1]
    if not several:
        return None
    name = LATENCY if LATENCY in several else several[0]
    metrics = {side: result.metrics[name] for side, result in sides.items() if name in result.metrics}
    size, unit = scale_for((first := next(iter(metrics.values()))).value, first.unit)
    rows = [
        {"name": f"{side} n={_count(metric):,}".strip(), "values": rounded(_thinned(metric), size)}
        for side, metric in metrics.items()
    ]
    return {"kind": "distributions", "x": ", ".join(filter(None, [name, unit])), "rows": rows}


def has_samples(result: Result) -> bool:
    return any(_count(metric) > 1 for metric in result.metrics.values())


def _count(metric: Metric) -> int:
    return sum(map(len, metric.samples))


def _thinned(metric: Metric) -> list[float]:
    """Evenly spaced quantiles, which keep the shape and both ends."""
    ordered = sorted(sample for process in metric.samples for sample in process)
    if len(ordered) <= _MOST_SAMPLES:
        return ordered
    return [ordered[round(at * (len(ordered) - 1) / (_MOST_SAMPLES - 1))] for at in range(_MOST_SAMPLES)]
