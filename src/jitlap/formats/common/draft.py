"""A run as a reader collects it. A history may have millions of figures, so they stay compact until it is stored."""

import hashlib
import json
import math
from array import array
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np

from jitlap import __version__
from jitlap.errors import InputError
from jitlap.record.case import Settings
from jitlap.record.job import Origin
from jitlap.record.machine import Machine, Source
from jitlap.record.metrics import Better
from jitlap.record.result import RAN, Status
from jitlap.record.run import Run
from jitlap.record.streamed import SampleArrays, StreamedRecord
from jitlap.record.units import format_seconds
from jitlap.worker.clock import LATENCY

_MOST_UNPACKED = 256


@dataclass(eq=False, slots=True)
class DraftCase:
    """A case. `order` is its place among those of its file."""

    name: str
    settings: Settings
    order: int


@dataclass(eq=False, slots=True)
class DraftMetric:
    """One metric of a case. A printed number times `scale` is in `unit`."""

    subject: DraftCase
    metric: str
    unit: str
    scale: float
    better: Better
    step: float = 0  # one unit of the last printed digit
    process: int = 0
    is_summary: bool = False  # a median or a mean, of samples that the file does not have

    def stored(self, printed: Any) -> Any:
        """Dividing by 1,000 rounds once, where multiplying by 0.001 would round twice."""
        whole = round(1 / self.scale)
        return printed / whole if math.isclose(whole * self.scale, 1) else printed * self.scale


class RunDraft:
    def __init__(self) -> None:
        self.time: datetime | None = None
        self.machine, self.source = Machine(), Source()
        self.suite: str | None = None
        self.copy_of: str | None = None
        self.notes: list[str] = []
        self.compilers: dict[DraftCase, str] = {}  # each a name and a version
        self._series: list[DraftMetric] = []
        self._values = array("d")
        self._long: dict[DraftMetric, array[float]] = {}
        self._marks: dict[DraftCase, tuple[Status, str | None]] = {}

    def __len__(self) -> int:
        return len(self._series) + len(self._long) + len(self._marks)

    def add(self, series: DraftMetric, printed: float) -> None:
        self._series.append(series)
        self._values.append(printed)

    def samples(self, series: DraftMetric) -> "array[float]":
        """To extend with many printed numbers."""
        return self._long.setdefault(series, array("d"))

    def mark(self, subject: DraftCase, status: Status, reason: str | None = None) -> None:
        """A case's first failure stands, whatever else its rows say."""
        if self._marks.get(subject, ("ok",))[0] in RAN:
            self._marks[subject] = status, reason

    @property
    def has_failure(self) -> bool:
        return any(status not in RAN for status, _ in self._marks.values())

    def subjects(self) -> set[DraftCase]:
        return {series.subject for series in (*self._series, *self._long)} | set(self._marks)

    def streamed(self, format: str, file: str) -> StreamedRecord:
        """The id comes from what was read, so it is the same however the file was saved or named."""
        self._long = dict(map(_converted, self._long, self._long.values()))
        by_case: dict[DraftCase, dict[str, dict[DraftMetric, Any]]] = defaultdict(dict)
        by_case.update({case: {} for case in self._marks})
        for series, printed in zip(self._series, self._values, strict=True):
            by_case[series.subject].setdefault(series.metric, {}).setdefault(series, []).append(printed)
        for series, values in self._long.items():
            parts = by_case[series.subject].setdefault(series.metric, {})
            parts[series] = array("d", parts[series]) + values if series in parts else values

        results, packed, digests = list[dict[str, Any]](), dict[tuple[int, str], SampleArrays](), list[bytes]()
        for subject in sorted(by_case, key=lambda case: case.order):
            result = self._result(subject, by_case[subject], file)
            digests.append(_digest(result))
            if compiler := self.compilers.get(subject):
                result["compiler"] = dict(zip(("name", "version"), compiler.split(" ", 1), strict=False))
                digests[-1] += compiler.encode()
            for name, metric in result["metrics"].items():
                if metric["samples"] and not isinstance(metric["samples"][0], list):
                    packed[len(results), name], metric["samples"] = metric["samples"], []
            results.append(result)
        origin: list[Any] = [self.time and self.time.timestamp(), self.suite, self.source.commit, self.source.branch]
        origin += [self.machine.host, self.machine.cpu, [gpu.name for gpu in self.machine.gpus]]
        identity = hashlib.sha256(json.dumps(origin).encode() + b"".join(sorted(digests))).hexdigest()[:20]
        header: dict[str, Any] = {"id": f"import-{identity}", "started": self.time, "jitlap": __version__}
        header |= {"suite": self.suite, "machine": self.machine, "source": self.source}
        header |= {"notes": list(dict.fromkeys(self.notes))}
        imported = Origin(format=format, file=file, copy_of=self.copy_of)
        return StreamedRecord(Run.model_validate({**header, "imported": imported, "results": results}), packed)

    def _result(self, subject: DraftCase, printed: dict[str, dict[DraftMetric, Any]], file: str) -> dict[str, Any]:
        status, reason = self._marks.get(subject, ("unchecked", None))
        metrics, warnings = {}, list[str]()
        for name, parts in printed.items():
            if len(parts) > 1 and len(units := {series.unit or "no unit" for series in parts}) > 1:
                both = " and ".join(sorted(units))
                raise InputError(f"{file}: {name} of {subject.name} is in both {both} in one run. Rename one of them")
            if metric := _metric(name, parts, warnings):
                metrics[name] = metric
        if status in RAN and LATENCY not in metrics and (LATENCY in printed or (printed and not metrics)):
            lacking = LATENCY if LATENCY in printed else next(iter(printed))
            status, reason, warnings = "failed", f"the file has no usable {lacking} for it", []
        if status not in RAN:
            if LATENCY in metrics and metrics[LATENCY]["unit"] == "s":
                warnings.append(f"the file also has a latency of {format_seconds(metrics[LATENCY]['value'])} for it")
            metrics, reason = {}, reason or "the file gives no reason"
        elif status == "unchecked":
            reason = reason or "the file does not say that its output was checked"
        return {
            "case": subject.name,
            "settings": subject.settings,
            "status": status,
            "reason": reason,
            "warnings": warnings,
            "metrics": metrics,
            # Given here because pydantic's deep copies of these defaults would double the time of an import.
            "notes": (),
            "failing_shapes": (),
            "environment": {},
            "revisions": {},
            "processes": (),
            "artifacts": (),
        }


def _converted(series: DraftMetric, values: "array[float]") -> tuple[DraftMetric, "array[float]"]:
    """In place, since a large log has no room for a second copy."""
    if series.scale == 1:
        return series, values
    with np.errstate(all="ignore"):
        np.asarray(values)[:] = series.stored(np.asarray(values))
    return replace(series, scale=1, step=series.step * series.scale), values


def _metric(name: str, parts: dict[DraftMetric, Any], warnings: list[str]) -> dict[str, Any] | None:
    first, values = next(iter(parts.items()))
    floor = 0 if name == LATENCY else -math.inf
    metric: dict[str, Any] = {"unit": first.unit, "better": first.better, "resolution": None}
    if first.step and (first.unit == "s" or first.unit.endswith("/s")):
        metric["resolution"] = min(series.step * series.scale for series in parts) or None
    if len(parts) == len(values) == 1 and floor < (value := first.stored(values[0])) < math.inf:
        return metric | {"value": value, "samples": [] if first.is_summary else [[value]]}

    has_samples = not all(series.is_summary for series in parts)
    processes: dict[int, SampleArrays] = defaultdict(list)
    dropped = 0
    for series, values in parts.items():
        if series.is_summary != has_samples:
            with np.errstate(all="ignore"):
                stored = np.asarray(values) if series.scale == 1 else series.stored(np.asarray(values))
            is_sound = (floor < stored) & (stored < math.inf)
            dropped += len(stored) - int(is_sound.sum())
            if is_sound.any():
                processes[series.process].append(stored if is_sound.all() else stored[is_sound])
    if dropped:
        values = "1 value that is" if dropped == 1 else f"{dropped:,} values that are"
        warnings.append(f"{name} leaves out {values} not {'above zero' if floor == 0 else 'finite'}")
    if not (samples := [_joined(processes[index]) for index in sorted(processes)]):
        return None
    pooled = _joined(samples)
    low, high = np.partition(pooled, middle := [(len(pooled) - 1) // 2, len(pooled) // 2])[middle]
    metric["value"] = float(low if low == high else low / 2 + high / 2)
    is_long = len(pooled) > _MOST_UNPACKED
    return metric | {"samples": [process if is_long else process.tolist() for process in samples if has_samples]}


def _joined(parts: SampleArrays) -> Any:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _digest(result: dict[str, Any]) -> bytes:
    """Stored ids rest on this, so it must never change."""
    digest = hashlib.sha256(f"{result['case']}\0{result['status']}".encode())
    for name, metric in sorted(result["metrics"].items()):
        digest.update(f"\0{name}\0{metric['unit']}\0{metric['value']:.12g}".encode())
        if len(samples := metric["samples"]) > 1 or (samples and len(samples[0]) > 1):
            for process in samples:
                digest.update(np.asarray(process, "<f8").data)
    return digest.digest()
