"""The data of each chart, in the unit that reads best. static/charts.js draws them."""

import math
import statistics
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from jitlap.analysis.trends.backend_trends import PASS_RATE, SPEED_UP
from jitlap.analysis.trends.levels import Floats
from jitlap.record.board import Curve, Standings
from jitlap.record.metrics import METRICS
from jitlap.record.result import Metric, Result, Training
from jitlap.record.units import format_value, scale_for
from jitlap.report import words
from jitlap.worker.clock import LATENCY

Chart = dict[str, Any]

_MOST_SAMPLES = 300
_WIDEST_LINEAR = 20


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


def trends(table: Standings) -> Iterator[tuple[str, Chart]]:
    """Each with its caption. A backend has the same colour in all of them."""
    moments = [{"commit": own.commit, "time": own.time and f"{own.time:%Y-%m-%d %H:%M}"} for own in table.moments]
    styles = {backend.name: at for at, backend in enumerate(table.backends)}
    for name, by_backend in table.trends.items():
        if not (known := [value for values in by_backend.values() for value in values if value is not None]):
            continue
        if name in (PASS_RATE, SPEED_UP):
            caption, size, unit = ("pass rate", 0.01, "%") if name == PASS_RATE else ("mean speed-up", 1, "×")
        else:
            caption = f"mean {name.replace('_', ' ')}"
            size, unit = scale_for(statistics.median(known), METRICS[name].unit)
        lines = [
            {"name": backend, "style": styles[backend], "y": rounded(np.array(values, float), size)}
            for backend, values in by_backend.items()
        ]
        is_log = name != PASS_RATE and max(known) > _WIDEST_LINEAR * min(known)
        yield caption, {"kind": "trend", "y": unit, "moments": moments, "lines": lines, "log": is_log}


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
    samples = {side: np.sort(np.concatenate([[], *metric.samples])) for side, metric in metrics.items()}
    ends = [end for values in samples.values() if len(values) for end in _fences(values)]
    rows, notes = [], []
    for side, values in samples.items():
        is_shown = (min(ends) <= values) & (values <= max(ends))
        rows.append({"name": f"{side} n={len(values):,}".strip(), "values": rounded(_thinned(values[is_shown]), size)})
        if len(far := values[~is_shown]):
            reach = " to ".join(dict.fromkeys(format_value(end, first.unit) for end in (far[0], far[-1])))
            notes.append(f"{side and f'{side}: '}{words.count(len(far), 'outlier')} off the chart ({reach})")
    title = ", ".join(filter(None, [name, unit]))
    return {"kind": "distributions", "x": title, "rows": rows, "note": "; ".join(notes)}


def _fences(values: Floats) -> tuple[float, float]:
    """Tukey's far fences, but no closer to the median than a tenth of it."""
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
    reach = max(3 * (high - low), 0.1 * abs(middle))
    return low - reach, high + reach


def has_samples(result: Result) -> bool:
    return any(_count(metric) > 1 for metric in result.metrics.values())


def _count(metric: Metric) -> int:
    return sum(map(len, metric.samples))


def _thinned(ordered: Floats) -> Floats:
    """Evenly spaced quantiles, which keep the shape and both ends."""
    return ordered.take(np.linspace(0, len(ordered) - 1, min(len(ordered), _MOST_SAMPLES)).round().astype(np.intp))
