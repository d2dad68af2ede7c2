"""Reads a command's output as it comes, for its metrics and its expected texts."""

import math
import re
import statistics
from dataclasses import replace
from typing import Any

from jitlap.analysis import timing
from jitlap.children.child import Fault
from jitlap.measure import bounds
from jitlap.record.case import BOUNDS, COMMAND_GROUPS, Settings, group
from jitlap.record.metrics import LATENCY_TAIL, better, is_latency
from jitlap.record.result import Metric
from jitlap.record.units import format_value
from jitlap.text import figures
from jitlap.text.figures import Figure
from jitlap.worker.clock import LATENCY
from jitlap.worker.errors import suggest

_RATE_LABEL = re.compile(r"(/|\bper )s(ec|econd)?\b\W*\{\}")  # as in the pattern `tokens/s: {}`
_CALLS_FOR_A_TAIL = 20
_MOST_MATCHES = 1_000_000
_DOING = "reading the command's output"


class Readings:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._patterns = {name: figures.pattern(str(text)) for name, text in group(settings, "metric").items()}
        self._matches: dict[str, list[Figure]] = {name: [] for name in self._patterns}
        self._ways: dict[str, str] = {}  # of the metrics that a format gave
        self._unseen = [text for text in str(settings.get("expect", "")).splitlines() if text]

    def take(self, data: bytes) -> None:
        if not self._patterns and not self._unseen:
            return
        for line in figures.plain(data).splitlines():  # a progress bar ends its lines with a carriage return
            self._unseen = [text for text in self._unseen if text not in line]
            for name, pattern in self._patterns.items():
                self._matches[name] += figures.find(pattern, line)
                if len(self._matches[name]) > _MOST_MATCHES:
                    raise _failed(
                        f"{name} has too many matches", f"metric.{name} has over {_MOST_MATCHES:,} matches. Print fewer"
                    )

    def metrics(self, seconds: float, formatted: dict[str, Metric]) -> dict[str, Metric]:
        """With no pattern or format, the wall time is the latency. Raises a Fault unless every expectation is met."""
        if self._unseen:
            raise _wrong(f"expect={self._unseen[0]}", f"it lacks the expected text {self._unseen[0]!r}")
        if "format" in self._settings:
            self._take_formatted(formatted)
        kept = {name: self._kept(name) for name in self._matches} or {LATENCY: [Figure(seconds, 0, 1, "s")]}
        metrics = {name: self._metric(name, figures) for name, figures in kept.items()}
        for name, metric in metrics.items():
            for kind in BOUNDS:
                if (text := self._setting(kind, name)) is not None:
                    bounds.check(kind, name, text, metric, "wrong", _DOING, kept[name][0].scale)
        if (latency := metrics.get(LATENCY)) and latency.unit == "s" and len(latency.samples[0]) >= _CALLS_FOR_A_TAIL:
            metrics.setdefault(LATENCY_TAIL, timing.median_metric([[timing.tail(latency.samples[0])]], "s"))
        return metrics

    def _take_formatted(self, formatted: dict[str, Metric]) -> None:
        for name, metric in formatted.items():
            if name not in self._patterns:
                values = [value for process in metric.samples for value in process] or [metric.value]
                self._matches[name] = [Figure(value, metric.resolution or 0, 1, metric.unit) for value in values]
                self._ways[name] = metric.better
        known = {*self._matches, *(name.rpartition(".")[2] for name in self._ways)}
        for key in self._settings:
            if key.partition(".")[0] in (*COMMAND_GROUPS, *BOUNDS) and (name := key.partition(".")[2]) not in known:
                raise _failed(key, f"{key} names no metric of this command. {suggest(name, sorted(known))}")

    def _setting(self, kind: str, name: str, default: Any = None) -> Any:
        """Of a format's metrics, `skip.latency` is also for each case's `CASE.latency`."""
        general = self._settings.get(f"{kind}.{name.rpartition('.')[2]}", default) if name in self._ways else default
        return self._settings.get(f"{kind}.{name}", general)

    def _kept(self, name: str) -> list[Figure]:
        matches, skip = self._matches[name], int(self._setting("skip", name, 0))
        if not matches:
            raise _failed(
                f"metric.{name}", f"the pattern of {name}, {self._settings[f'metric.{name}']!r}, never matched"
            )
        if len(matches) <= skip:
            raise _failed(f"skip.{name}", f"{name} matched only {len(matches)} times, and skip.{name} drops {skip}")
        kept = matches[skip:][-int(self._setting("last", name, 0)) :]
        if (given := self._setting("unit", name)) is not None:
            scale, unit = figures.unit(str(given))
            kept = [figure if figure.unit else replace(figure, scale=scale, unit=unit) for figure in kept]
        if odd := [figure for figure in kept if not math.isfinite(figure.value)]:
            raise _wrong(f"{name} is not finite", f"{name} is {odd[0].value}")
        is_time = is_latency(name) or (kept[0].unit == "s" and name in self._patterns)
        values = [figure.value for figure in kept]
        if (is_time or kept[0].unit.endswith("/s")) and min(values) < 0:
            raise _failed(
                f"{name} is negative",
                f"{name} is {format_value(min(values), kept[0].unit)}, below zero. Check the command's clock",
            )
        if is_time and not statistics.median_low(values):
            raise _failed(
                f"{name} is zero", f"{name} is 0, so nothing was timed. Check the command, or print more digits"
            )
        if len(units := {figure.unit or "none" for figure in kept}) > 1:
            raise _failed(
                f"unit.{name}", f"{name} matched with the units {' and '.join(sorted(units))}. Narrow its pattern"
            )
        return kept

    def _metric(self, name: str, kept: list[Figure]) -> Metric:
        metric = timing.median_metric([[figure.value for figure in kept]], kept[0].unit)
        is_rate = _RATE_LABEL.search(str(self._settings.get(f"metric.{name}")))
        usual = self._ways.get(name) or better(name, metric.unit) or ("higher" if is_rate else "lower")
        if self._setting("better", name, usual) == "higher":
            metric.better = "higher"
        if metric.unit == "s" or metric.unit.endswith("/s"):  # other figures may be exact counts
            metric.resolution = min(figure.step * figure.scale for figure in kept) or None
        return metric


def _failed(symptom: str, message: str) -> Fault:
    return Fault("failed", message, "check", _DOING, symptom=symptom)


def _wrong(symptom: str, message: str) -> Fault:
    return Fault("wrong", message, "check", _DOING, symptom=symptom)
