"""Times a compiled worker, and turns what its processes measured into metrics and warnings."""

import os
import statistics
from dataclasses import dataclass

from jitlap.analysis import timing
from jitlap.record.result import Metric, Process
from jitlap.runner import load
from jitlap.runner.worker import Worker
from jitlap.worker.clock import WHOLE
from jitlap.worker.resources import allowed_cpus
from jitlap.worker.session import exceeds

_SHORTEST_WARM_UP_LIMIT_S = 5.0


@dataclass(frozen=True)
class Timed:
    """What one process measured. Times are in seconds."""

    series: dict[str, list[float]]
    compile_times: dict[str, float]
    peak_memory: int
    conditions: Process
    warnings: list[str]


def time_worker(worker: Worker, budget: float) -> Timed:
    warm = worker.child.ask("warm_up", limit_s=max(budget, _SHORTEST_WARM_UP_LIMIT_S))
    meter = load.LoadMeter()
    answer = worker.child.ask("measure", budget_s=budget)
    conditions = Process(
        warm_up_calls=warm["passes"] + answer["dropped"],
        steady=warm["steady"],
        busy_cores=round(answer["cpu_s"] / answer["wall_s"], 2),
        other_busy_cores=round(meter.other_cores(answer["cpu_s"]), 2),
        load_average=round(os.getloadavg()[0], 2),
        cpus=answer["cpus"],
        recompiles=answer["recompiles"],
    )
    return Timed(
        {name: [ns / 1e9 for ns in times] for name, times in answer["samples"].items()},
        {stage: ns / 1e9 for stage, ns in worker.compile_ns.items()},
        answer["peak_memory"],
        conditions,
        answer["warnings"],
    )


def metrics(processes: list[Timed]) -> dict[str, Metric]:
    found = {}
    for name in processes[0].series:
        samples = [process.series[name] for process in processes]
        found[name] = timing.median_metric(samples, "s")
        found[f"{name}_tail"] = timing.median_metric([[timing.tail(times)] for times in samples], "s")
    found["compile_time"] = timing.median_metric([[sum(p.compile_times.values())] for p in processes], "s")
    for stage in processes[0].compile_times:
        if f"{stage}.{WHOLE}" in found:
            found[f"{stage}.compile_time"] = timing.median_metric([[p.compile_times[stage]] for p in processes], "s")
    found["peak_memory"] = timing.median_metric([[process.peak_memory] for process in processes], "B")
    return found


def warnings(processes: list[Timed], threads: int) -> list[str]:
    found = [warning for process in processes for warning in process.warnings]
    conditions = [process.conditions for process in processes]
    if load.is_busy(others := max(c.other_busy_cores for c in conditions), threads):
        # Rounded, so that the cases of one run share one warning. The record has the figure.
        share = {0: "part of a core", 1: "about 1 core"}.get(round(others), f"about {round(others)} cores")
        found.append(f"the machine was busy: other work took {share} during the timed calls")
    if recompiles := sum(c.recompiles for c in conditions):
        found.append(f"the compiler recompiled during the timed calls ({recompiles} times), so they hold compile time")
    if not all(c.steady for c in conditions):
        found.append("calls were still getting faster when warm-up ended. Raise --budget")
    if exceeds(busy := max(c.busy_cores for c in conditions), threads):
        found.append(f"the compiler kept {busy:.1f} cores busy despite threads={threads}")
    if threads > len(allowed_cpus()):
        found.append(f"threads={threads} is more than the {len(allowed_cpus())} CPUs that jitlap may use here")
    if drifts := [drift for process in processes if (drift := timing.drift(process.series[WHOLE]))]:
        found.append(
            f"the latency drifted by {statistics.median(drifts) - 1:+.0%} from the first timed calls to the last"
        )
    return found
