"""Times a compiled worker, and turns what its processes measured into metrics and warnings."""

import os
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from jitlap.analysis import timing
from jitlap.host import load
from jitlap.host.gpu_meter import GpuMeter
from jitlap.measure.model.worker import Worker
from jitlap.record.result import Metric, Process
from jitlap.worker.bundle import Bundle
from jitlap.worker.clock import LATENCY, Samples
from jitlap.worker.resources import allowed_cpus
from jitlap.worker.session import exceeds

FIRST_TOKENS = 5
"""How often a language model's prompt is timed in each process."""

_SHORTEST_WARM_UP_LIMIT_S = 5.0
_DEVICE_TIMES = 5


@dataclass(frozen=True)
class ProcessSamples:
    """What one process measured."""

    metrics: dict[str, Metric]
    conditions: Process | None = None
    warnings: Sequence[str] = ()
    samples: Samples = field(default_factory=dict)


def warm_up(worker: Worker, budget: float, known_s: float) -> None:
    worker.child.ask("warm_up", limit_s=max(budget, _SHORTEST_WARM_UP_LIMIT_S), known_s=known_s)
    worker.gpu = GpuMeter(worker.facts.device, worker.pid)


def report(worker: Worker) -> dict[str, Any]:
    """Ends the timed calls."""
    assert worker.gpu is not None
    gpu = worker.gpu.stop()
    found: dict[str, Any] = worker.child.ask("report")
    worker.facts.notes += found["notes"]
    times = worker.child.ask("device_times", count=_DEVICE_TIMES) if worker.facts.device else []
    return found | {"gpu": gpu, "device_times": times, "device_memory": found["device_memory"] or worker.gpu.memory}


def time_worker(worker: Worker, budget: float) -> ProcessSamples:
    warm_up(worker, budget, 0)
    worker.launcher.meet()
    meter = load.LoadMeter()
    samples = worker.child.ask("measure", budget_s=budget)
    if worker.generates:
        samples = worker.child.ask("first_tokens", untimed=0, count=FIRST_TOKENS) | samples
    meter.stop()
    worker.launcher.meet()
    told = report(worker)
    return timed(worker, samples, told, meter.other_cores(told["cpu_s"]))


def checked(worker: Worker, timed: ProcessSamples) -> ProcessSamples:
    """Ends a process with its checks. The times of calls that were answered from memory give way to others."""
    worker.check_again()
    if (samples := worker.unremembered(timed.samples)) is None:
        return timed
    kept = {name: metric for name, metric in timed.metrics.items() if name != "device_time"}
    return replace(timed, metrics=kept | _time_metrics(worker, samples), samples=samples)


def _time_metrics(worker: Worker, samples: Samples) -> dict[str, Metric]:
    values: dict[str, list[float]] = {}
    for name, times in samples.items():
        values[name] = [ns / 1e9 for ns in times]
        if name.endswith(LATENCY):
            values[f"{name}_tail"] = [timing.tail(values[name])]
    metrics = {name: timing.median_metric([series], "s") for name, series in values.items()}
    assert worker.facts.bundle is not None
    return metrics | _rates(worker.facts.bundle, values)


def timed(worker: Worker, samples: Samples, report: dict[str, Any], other_cores: float) -> ProcessSamples:
    metrics = _time_metrics(worker, samples) | compile_metrics(worker, by_stage=len(samples) > 1)
    metrics["peak_memory"] = timing.median_metric([[report["peak_memory"]]], "B")
    if report["device_times"]:
        metrics["device_time"] = timing.median_metric([report["device_times"]], "s")
    if report["device_memory"]:
        metrics["device_memory"] = timing.median_metric([[report["device_memory"]]], "B")
    conditions = Process(
        busy_cores=round(report["cpu_s"] / report["wall_s"], 2),
        other_busy_cores=round(other_cores, 2),
        load_average=round(os.getloadavg()[0], 2),
        **{key: report[key] for key in ("warm_up_calls", "steady", "cpus", "recompiles", "gpu")},
    )
    return ProcessSamples(metrics, conditions, report["warnings"], samples)


def _rates(bundle: Bundle, seconds: dict[str, list[float]]) -> dict[str, Metric]:
    work: dict[str, tuple[float, str, str]] = {}  # the amount, its unit, and the series that it took
    if bundle.generates:
        work["tokens_per_second"] = len(bundle.driver_options["along"][0]), "tokens/s", LATENCY
        work["weight_bandwidth"] = bundle.weight_bytes, "B/s", LATENCY
    calls = Counter(bundle.pass_calls)
    for name, unit, key in (("flops", "FLOP/s", "flops"), ("bandwidth", "B/s", "traffic")):
        amounts = {stage.name: getattr(stage, key) for stage in bundle.stages}
        if all(amounts.values()):
            work[name] = sum(calls[stage] * amount for stage, amount in amounts.items()), unit, LATENCY
        work |= {f"{stage}.{name}": (amount, unit, f"{stage}.{LATENCY}") for stage, amount in amounts.items()}
    return {
        name: timing.rate_metric(amount, seconds[series], unit)
        for name, (amount, unit, series) in work.items()
        if amount and series in seconds
    }


def compile_metrics(worker: Worker, by_stage: bool = False) -> dict[str, Metric]:
    spent = packed.entry.compile_ns if (packed := worker.launcher.packed) and packed.program else worker.compile_ns
    times = {"compile_time": sum(spent.values())}
    times |= {f"{name}.compile_time": ns for name, ns in spent.items() if by_stage}
    return {name: timing.median_metric([[ns / 1e9]], "s") for name, ns in times.items()}


def warnings(processes: list[ProcessSamples], threads: int, paired: bool) -> list[str]:
    """Load and drift go unmentioned for `paired` processes, since their interval already holds what those did."""
    found = [warning for process in processes for warning in process.warnings]
    if not (conditions := [process.conditions for process in processes if process.conditions]):
        return found
    if not paired and load.is_busy(others := max(c.other_busy_cores for c in conditions), threads):
        # Rounded, so that the cases of one run share one warning. The record has the figure.
        share = {0: "part of a core", 1: "about 1 core"}.get(round(others), f"about {round(others)} cores")
        found.append(f"the machine was busy: other work took {share} during the timed calls")
    if recompiles := sum(c.recompiles for c in conditions):
        found.append(f"the compiler recompiled during the timed calls ({recompiles} times), so they hold compile time")
    gpus = [c.gpu for c in conditions if c.gpu]
    if causes := sorted({cause for gpu in gpus for cause in gpu.throttling or []}):
        found.append(f"the GPU was throttled during the timed calls: {', '.join(causes)}")
    if not paired and any(gpu.other_processes for gpu in gpus):
        found.append("other processes were on the GPU during the timed calls")
    if not all(c.steady for c in conditions):
        found.append("calls were still getting faster when warm-up ended. Raise --budget")
    if exceeds(busy := max(c.busy_cores for c in conditions), threads):
        found.append(f"the compiler kept {busy:.1f} cores busy despite threads={threads}")
    if threads > len(allowed_cpus()):
        found.append(f"threads={threads} is more than the {len(allowed_cpus())} CPUs that jitlap may use here")
    drifts = [drift for process in processes if (drift := timing.drift(process.metrics[LATENCY].samples[0]))]
    if drifts and not paired:
        found.append(
            f"the latency drifted by {statistics.median(drifts) - 1:+.0%} from the first timed calls to the last"
        )
    return found
