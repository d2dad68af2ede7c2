"""The JSON of IREE's and OpenXLA's comparative benchmarks."""

import json
import re
import statistics
from collections.abc import Iterable
from typing import IO, Any

from jitlap.formats.common import loose
from jitlap.formats.common.draft import DraftCase
from jitlap.formats.common.format import Format
from jitlap.formats.common.loose import Loose
from jitlap.record.case import Settings
from jitlap.record.result import RAN, Status
from jitlap.record.rows import Row, settings_of
from jitlap.worker.clock import LATENCY

_UNITS = {"ms": "ms", "s": "s", "mb": "MB"}
_NAMES = {"device_memory_peak": "device_memory", "input_data_transfer": "input_transfer_time"}
_STATISTICS = ("min", "max", "mean", "stddev")


class _Own(Loose):
    """What the format has no place for, in a file that jitlap wrote."""

    case: str
    settings: Settings
    status: Status


class _Definition(Loose):
    benchmark_name: str
    framework: str | None = None
    data_type: str | None = None
    batch_size: int | str | None = None
    compiler: str | None = None
    device: str | None = None
    num_threads: int | str | None = None
    jitlap: _Own | None = None


class _Benchmark(Loose):
    definition: _Definition
    metrics: dict[str, Any] | None = None


class _Trigger(Loose):
    timestamp: str | None = None
    commit: str | None = None
    branch: str | None = None


class _File(Loose):
    trigger: _Trigger = _Trigger()
    benchmarks: list[_Benchmark]


class Comparative(Format):
    """IREE's and OpenXLA's comparative benchmarks."""

    @classmethod
    def is_json(cls, data: Any) -> bool:
        return any("definition" in benchmark for benchmark in loose.items(data, "benchmarks"))

    def read_json(self, data: Any) -> None:
        file = _File.model_validate(data)
        self.run.time = self.time(file.trigger.timestamp)
        self.run.source.commit, self.run.source.branch = file.trigger.commit, file.trigger.branch
        for benchmark in file.benchmarks:
            metrics = benchmark.metrics or {}
            levels = {name[: -len("_level")]: metrics[name] for name in metrics if re.search("[-_]level$", name)}
            for level, figures in levels.items() or [(None, metrics)]:
                self._add(self._case(benchmark.definition, level), figures, benchmark.definition.jitlap)

    def _case(self, given: _Definition, level: str | None) -> DraftCase:
        if given.jitlap:
            return self.named(given.jitlap.case, given.jitlap.settings)
        return self.case(
            given.benchmark_name,
            backend=given.compiler,
            device=given.device,
            precision=given.data_type and given.data_type.rpartition(".")[2].lower(),
            threads=given.num_threads,
            batch=given.batch_size,
            framework=given.framework and given.framework.rpartition(".")[2].lower(),
            level=level,
        )

    def _add(self, case: DraftCase, figures: Any, own: _Own | None) -> None:
        figures = figures if isinstance(figures, dict) else {}
        error = str(figures["error"]) if figures.get("error") else None
        metrics: dict[str, tuple[float, str]] = {}
        for key, printed in figures.items():
            name, _, suffix = key.rpartition("_")
            # A compile time of -1 means that none was taken.
            if (value := loose.number(printed)) is not None and value >= 0 and suffix != "iterations":
                metrics[_NAMES.get(name, name) if suffix in _UNITS else key] = value, _UNITS.get(suffix, "")
        if main := metrics.pop("median_latency", None) or metrics.pop("mean_latency", None):
            metrics[LATENCY] = main
        if own:
            self.mark(case, own.status, error)
        elif error or not metrics:
            self.mark(case, "failed", error or "the file has no figures for it")
        for name, (value, unit) in metrics.items():
            self.add_summary(case, name, value, unit)


def write(rows: Iterable[Row], file: IO[str]) -> list[str]:
    """The rows are of one run, with their samples. Returns what the format could not hold."""
    benchmarks: dict[str, dict[str, Any]] = {}
    trigger: dict[str, str] = {}
    lost: dict[str, None] = {}
    for row in rows:
        timestamp = row["time"] and str(int(row["time"].timestamp()))
        origin = {"timestamp": timestamp, "commit": row["commit"], "branch": row["branch"]}
        trigger = {name: value for name, value in origin.items() if value}
        is_compiler = row.get("param.level") == "compiler" or row["backend"] == "xla"
        level = "compiler_level" if is_compiler else "framework_level"
        benchmark = benchmarks.setdefault(row["case"], {"definition": _definition(row), "metrics": {level: {}}})
        figures = benchmark["metrics"][level]
        if row["status"] not in RAN:
            figures["error"] = row["reason"] or row["status"]
        elif row["unit"] in ("s", "B"):
            figures |= {name: value for name, value in _figures(row).items() if name not in figures}
        elif row["metric"] is not None:
            lost[row["metric"]] = None
    document = {"trigger": trigger, "execution_environment": {"python_environment": {}}}
    file.write(json.dumps({**document, "benchmarks": list(benchmarks.values())}, indent=2) + "\n")
    return [f"this format has only times and sizes, so it lacks {', '.join(lost)}"] if lost else []


def _definition(row: Row) -> dict[str, Any]:
    return {
        "benchmark_name": row["workload"] if "param.level" in row else row["case"],
        "framework": row.get("param.framework") or row["backend"],
        "data_type": row["precision"],
        "batch_size": row.get("param.batch") if type(row.get("param.batch")) is int else None,
        "compiler": row["backend"],
        "device": row["device"],
        "tags": [],
        "jitlap": {"case": row["case"], "settings": settings_of(row), "status": row["status"]},
    }


def _figures(row: Row) -> dict[str, float]:
    name = next((key for key, name in _NAMES.items() if name == row["metric"]), row["metric"])
    if row["unit"] == "B":
        return {f"{name}_mb": row["value"] / 1e6}
    if name != LATENCY:
        return {"compile_time_s": row["value"]} if name == "compile_time" else {f"{name}_ms": row["value"] * 1000}
    figures = {"median_latency_ms": row["value"] * 1000}
    if len(samples := [1000 * sample for process in row["samples"] for sample in process]) > 1:
        summaries = (min(samples), max(samples), statistics.fmean(samples), statistics.stdev(samples))
        figures |= {f"{key}_latency_ms": value for key, value in zip(_STATISTICS, summaries, strict=True)}
        figures["benchmark_iterations"] = len(samples)
    return figures
