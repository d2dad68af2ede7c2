"""Times a compiled worker, and turns what its processes measured into metrics and warnings."""

import os
import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from jitlap.analysis import timing
from jitlap.host import load
from jitlap.host.gpu_meter import GpuMeter
from jitlap.measure.model import quantised
from jitlap.measure.model.worker import Worker
from jitlap.record.metrics import COMPILE_TIME, LATENCY_TAIL, PEAK_MEMORY, is_compile_time, is_latency, spec_of
from jitlap.record.result import CompilePhase, GpuConditions, Metric, ProcessConditions, Result
from jitlap.worker.clock import LATENCY, Samples
from jitlap.worker.messages import Report
from jitlap.worker.resources import allowed_cpus
from jitlap.worker.session import exceeds

TIMES_APART = 5
"""How often each process times what its passes leave out, such as a language model's prompt."""

_SHORTEST_WARM_UP_LIMIT_S = 5.0
_DEVICE_TIMES = 5


@dataclass(frozen=True)
class ProcessSamples:
    """What one process measured."""

    metrics: dict[str, Metric]
    conditions: ProcessConditions | None = None
    warnings: Sequence[str] = ()
    samples: Samples = field(default_factory=dict)
    compile_phases: Mapping[str, float] = field(default_factory=dict)
    memory_phases: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Usage:
    """What a worker and its device did during the timed calls."""

    report: Report
    gpu: GpuConditions | None
    device_times: dict[str, list[float]]
    device_memory: int | None


def get_ready(worker: Worker) -> None:
    """Compiles, and makes the checks that come before the timing."""
    worker.begin_compile()
    worker.finish_compile()
    worker.supervisor.before_timing(worker)


def warm_up(worker: Worker, budget: float, known_s: float) -> dict[str, float]:
    steady = worker.session.warm_up(max(budget, _SHORTEST_WARM_UP_LIMIT_S), known_s)
    worker.gpu = GpuMeter(worker.facts.device, worker.driver_pid)
    return steady


def end_timing(worker: Worker, among: Iterable[Worker] = ()) -> Usage:
    assert worker.gpu is not None
    siblings = sum(other is not worker and other.facts.device == worker.facts.device for other in among)
    gpu, report = worker.gpu.stop(1 + siblings), worker.session.report()
    worker.facts.notes += report["notes"]
    times = worker.session.device_times(_DEVICE_TIMES) if worker.facts.device else {}
    return Usage(report, gpu, times, worker.gpu.memory or report["device_memory"])


def time_worker(worker: Worker, budget: float) -> ProcessSamples:
    warm_up(worker, budget, 0)
    worker.launcher.await_copies()
    meter = load.LoadMeter()
    samples = worker.session.measure(budget)
    if worker.bundle.traits.timed_apart:
        samples = worker.session.time_apart(untimed=0, count=TIMES_APART) | samples
    meter.stop()
    worker.launcher.await_copies()
    usage = end_timing(worker)
    return timed(worker, samples, usage, meter.other_cores(usage.report["cpu_s"]))


def checked(worker: Worker, timed: ProcessSamples) -> ProcessSamples:
    """Ends a process with its checks. The times of calls that were answered from memory give way to others."""
    worker.check_again()
    samples = worker.unremembered(timed.samples)
    quantised.examine(worker)
    if samples is None:
        return timed
    kept = {name: metric for name, metric in timed.metrics.items() if name != "device_time"}
    return replace(timed, metrics=kept | _time_metrics(worker, samples), samples=samples)


def _time_metrics(worker: Worker, samples: Samples) -> dict[str, Metric]:
    values: dict[str, list[float]] = {}
    for name, times in samples.items():
        values[name] = [ns / 1e9 for ns in times]
        if is_latency(name):
            values[name.removesuffix(LATENCY) + LATENCY_TAIL] = [timing.tail(values[name])]
    return timing.measured(values | _rates(worker, values))


def timed(worker: Worker, samples: Samples, usage: Usage, other_cores: float) -> ProcessSamples:
    report = usage.report
    metrics = _time_metrics(worker, samples) | compile_metrics(
        worker, by_stage=f"{worker.bundle.stages[0].name}.{LATENCY}" in samples
    )
    device_memory = [usage.device_memory] if usage.device_memory else []
    on_device: dict[str, Sequence[float]] = {
        "device_time": usage.device_times.get(LATENCY, []),
        "device_memory": device_memory,
    }
    rates = _rates(worker, {name: own for name, own in usage.device_times.items() if name in samples and all(own)})
    metrics |= timing.measured({PEAK_MEMORY: [report["peak_memory"]], **on_device})
    metrics |= timing.measured({name: own for name, own in rates.items() if spec_of(name).place == "rate"})
    conditions = ProcessConditions(
        busy_cores=round(report["cpu_s"] / report["wall_s"], 2),
        other_busy_cores=round(other_cores, 2),
        load_average=round(os.getloadavg()[0], 2),
        warm_up_calls=report["warm_up_calls"],
        steady=report["steady"],
        cpus=report["cpus"],
        recompiles=report["recompiles"],
        gpu=usage.gpu,
    )
    return ProcessSamples(
        metrics, conditions, report["warnings"], samples, compile_phases(worker), report["memory_phases"]
    )


def _rates(worker: Worker, seconds: dict[str, list[float]]) -> dict[str, list[float]]:
    """Each amount of work, over each time that it took."""
    bundle = worker.bundle
    work = {name: (amount, LATENCY) for name, amount in worker.supervisor.work(bundle).items()}
    calls = Counter(bundle.pass_calls)
    for name, amounts in (
        ("flops", {stage.name: stage.flops for stage in bundle.stages}),
        ("bandwidth", {stage.name: stage.traffic for stage in bundle.stages}),
    ):
        if all(amounts.values()):
            work[name] = sum(calls[stage] * amount for stage, amount in amounts.items()), LATENCY
        work |= {f"{stage}.{name}": (amount, f"{stage}.{LATENCY}") for stage, amount in amounts.items()}
    return {
        name: [amount / time for time in seconds[series]]
        for name, (amount, series) in work.items()
        if amount and series in seconds
    }


def compile_metrics(worker: Worker, by_stage: bool = False) -> dict[str, Metric]:
    spent = packed.entry.compile_ns if (packed := worker.launcher.packed) and packed.program else worker.compile_ns
    times = {COMPILE_TIME: sum(spent.values())}
    times |= {f"{name}.{COMPILE_TIME}": ns for name, ns in spent.items() if by_stage}
    return timing.measured({name: [ns / 1e9] for name, ns in times.items()})


def compile_phases(worker: Worker) -> Mapping[str, float]:
    return {} if worker.launcher.packed and worker.launcher.packed.program else worker.compile_phases


def add_compiles(result: Result, processes: Sequence[ProcessSamples]) -> None:
    """Makes those of these processes its compile times."""
    metrics = timing.merged([process.metrics for process in processes])
    result.metrics |= {name: metric for name, metric in metrics.items() if is_compile_time(name)}
    phases = shares([process.compile_phases for process in processes], metrics[COMPILE_TIME].value)
    result.compile_phases = [CompilePhase(name=name, seconds=seconds) for name, seconds in phases.items()]


def shares(phases: Sequence[Mapping[str, float]], whole: float) -> dict[str, float]:
    """Each phase's median over the processes, scaled so that they add up to `whole`."""
    names = dict.fromkeys(name for own in phases for name in own)
    medians = {name: statistics.median(own.get(name, 0) for own in phases) for name in names}
    return {name: value * whole / (sum(medians.values()) or 1) for name, value in medians.items()}


def warnings(processes: list[ProcessSamples], threads: int, paired: bool) -> list[str]:
    """Load and drift go unmentioned for `paired` processes, since their interval already holds what those did."""
    messages = [warning for process in processes for warning in process.warnings]
    if not (conditions := [process.conditions for process in processes if process.conditions]):
        return messages
    if not paired and load.is_busy(others := max(process.other_busy_cores for process in conditions), threads):
        # Rounded, so that the cases of one run share one warning. The record has the figure.
        share = {0: "part of a core", 1: "about 1 core"}.get(round(others), f"about {round(others)} cores")
        messages.append(f"the machine was busy: other work took {share} during the timed calls")
    if recompiles := sum(process.recompiles for process in conditions):
        messages.append(
            f"the compiler recompiled during the timed calls ({recompiles} times), so they hold compile time"
        )
    gpus = [process.gpu for process in conditions if process.gpu]
    if causes := sorted({cause for gpu in gpus for cause in gpu.throttling or []}):
        messages.append(f"the GPU was throttled during the timed calls: {', '.join(causes)}")
    if any(gpu.other_processes for gpu in gpus):
        messages.append("other processes were on the GPU during the timed calls")
    if not all(process.steady for process in conditions):
        messages.append("calls were still getting faster when warm-up ended. Raise --budget")
    if exceeds(busy := max(process.busy_cores for process in conditions), threads):
        messages.append(f"the compiler kept {busy:.1f} cores busy despite threads={threads}")
    if threads > len(allowed_cpus()):
        messages.append(f"threads={threads} is more than the {len(allowed_cpus())} CPUs that jitlap may use here")
    drifts = [drift for process in processes if (drift := timing.drift(process.metrics[LATENCY].samples[0]))]
    if drifts and not paired:
        messages.append(
            f"the latency drifted by {statistics.median(drifts) - 1:+.0%} from the first timed calls to the last"
        )
    return messages
