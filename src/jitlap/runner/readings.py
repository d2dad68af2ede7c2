"""Reads a command's output as it comes, for its metrics and its expected texts."""

import math
import re
from dataclasses import replace

from jitlap.analysis import timing
from jitlap.record.case import Settings, group
from jitlap.record.result import Metric
from jitlap.record.units import format_value
from jitlap.runner.child import Fault
from jitlap.text import figures
from jitlap.text.figures import Figure
from jitlap.worker.clock import WHOLE

_HIGHER_IS_BETTER = re.compile(r"acc(uracy|$|_)|throughput|speed|score|flops|bandwidth|per_s|[ftq]ps|rate$|top_?[15]")
_LOWER_IS_BETTER = re.compile(r"err|loss|miss|fail|drop|inacc")
_RATE_LABEL = re.compile(r"(/|\bper )s(ec|econd)?\b\W*\{\}")  # as in the pattern `tokens/s: {}`
_CALLS_FOR_A_TAIL = 20
_MOST_MATCHES = 1_000_000
_DOING = "reading the command's output"


class Readings:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._patterns = {name: figures.pattern(str(text)) for name, text in group(settings, "metric").items()}
        self._found: dict[str, list[Figure]] = {name: [] for name in self._patterns}
        self._unseen = [text for text in str(settings.get("expect", "")).splitlines() if text]

    def take(self, data: bytes) -> None:
        if not self._patterns and not self._unseen:
            return
        for line in figures.plain(data).splitlines():  # a progress bar ends its lines with a carriage return
            self._unseen = [text for text in self._unseen if text not in line]
            for name, pattern in self._patterns.items():
                self._found[name] += figures.find(pattern, line)
                if len(self._found[name]) > _MOST_MATCHES:
                    raise _failed(f"metric.{name} has over {_MOST_MATCHES:,} matches. Print fewer")

    def metrics(self, seconds: float) -> dict[str, Metric]:
        """With no pattern, the wall time is the latency. Raises a Fault unless every expectation is met."""
        if self._unseen:
            raise Fault("wrong", f"it lacks the expected text {self._unseen[0]!r}", "check", _DOING)
        kept = {name: self._kept(name) for name in self._patterns} or {WHOLE: [Figure(seconds, 0, 1, "s")]}
        found = {name: self._metric(name, figures) for name, figures in kept.items()}
        for name, metric in found.items():
            self._check_bounds(name, metric, kept[name][0].scale)
        if WHOLE in found and found[WHOLE].unit == "s" and len(calls := found[WHOLE].samples[0]) >= _CALLS_FOR_A_TAIL:
            found.setdefault(f"{WHOLE}_tail", timing.median_metric([[timing.tail(calls)]], "s"))
        return found

    def _kept(self, name: str) -> list[Figure]:
        found, skip = self._found[name], int(self._settings.get(f"skip.{name}", 0))
        if not found:
            raise _failed(f"the pattern of {name}, {self._settings[f'metric.{name}']!r}, never matched")
        if len(found) <= skip:
            raise _failed(f"{name} matched only {len(found)} times, and skip.{name} drops {skip}")
        kept = found[skip:][-int(self._settings.get(f"last.{name}", 0)) :]
        if (given := self._settings.get(f"unit.{name}")) is not None:
            scale, unit = figures.unit(str(given))
            kept = [figure if figure.unit else replace(figure, scale=scale, unit=unit) for figure in kept]
        if odd := [figure for figure in kept if not math.isfinite(figure.value)]:
            raise Fault("wrong", f"{name} is {odd[0].value}", "check", _DOING)
        if len(units := {figure.unit or "none" for figure in kept}) > 1:
            raise _failed(f"{name} matched with the units {' and '.join(sorted(units))}. Narrow its pattern")
        return kept

    def _metric(self, name: str, kept: list[Figure]) -> Metric:
        metric = timing.median_metric([[figure.value for figure in kept]], kept[0].unit)
        is_cost = metric.unit in ("s", "B") or _LOWER_IS_BETTER.search(name.lower())
        is_rate = metric.unit.endswith("/s") or _RATE_LABEL.search(str(self._settings.get(f"metric.{name}")))
        higher = not is_cost and (is_rate or _HIGHER_IS_BETTER.search(name.lower()))
        if self._settings.get(f"better.{name}", "higher" if higher else "lower") == "higher":
            metric.better = "higher"
        if metric.unit == "s" or metric.unit.endswith("/s"):  # other figures may be exact counts
            metric.resolution = min(figure.step * figure.scale for figure in kept) or None
        return metric

    def _check_bounds(self, name: str, metric: Metric, printed_scale: float) -> None:
        for kind, sign, word in (("min", 1, "least"), ("max", -1, "most")):
            if (text := self._settings.get(f"{kind}.{name}")) is None:
                continue
            bound = figures.parse(str(text))
            if bound.unit not in ("", metric.unit):
                raise _failed(f"{kind}.{name} is in {bound.unit}, but {name} is in {metric.unit or 'no unit'}")
            limit = bound.value if bound.unit else bound.printed * printed_scale
            if sign * (metric.value - limit) < 0 and not math.isclose(metric.value, limit):
                got, wanted = (format_value(value, metric.unit) for value in (metric.value, limit))
                raise Fault("wrong", f"{name} is {got}, expected at {word} {wanted}", "check", _DOING)


def _failed(message: str) -> Fault:
    return Fault("failed", message, "check", _DOING)
