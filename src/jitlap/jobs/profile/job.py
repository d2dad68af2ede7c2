"""Says where the time of each case goes."""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from jitlap.analysis.kernels import ops, roofline
from jitlap.jobs.profile import chrome_trace, graph_picture, graph_text, peaks
from jitlap.jobs.profile.record import Profile, Profiled
from jitlap.measure.context import RunContext
from jitlap.measure.model.profiler import Profiler, take_turns
from jitlap.measure.trial import Ended, Trial
from jitlap.pipeline.choice import SuitePath
from jitlap.pipeline.execute import execute
from jitlap.pipeline.job import Execution, Job
from jitlap.pipeline.plan import JobPlan
from jitlap.pipeline.request import JobOptions, JobRequest
from jitlap.pipeline.task import Task
from jitlap.record.case import BASELINE, Case
from jitlap.record.kernels import Capture
from jitlap.record.result import Result
from jitlap.store.run_folder import artifacts_of, shown
from jitlap.worker.bundle import TORCH

_OVERLAP = 1.1
_GAIN = 1.05  # over eager. A smaller one cannot be told from none in so few calls
_OF_THE_COMPILER = ("opt.", "pip", "git", "python", "build", "import_root", "shard", "target", "expect_", "forbid_")


def profile(suite: SuitePath = None, **options: Unpack[JobOptions]) -> Profile:
    """Checks each chosen case, and gives the time of each op or kernel in one call of the model.

    The record, a Chrome trace, and the graphs as text and as pictures are written to `.jitlap/runs/ID/`.
    """
    return execute(ProfileJob(), JobRequest(suite, **options))


class ProfileJob(Job[Profile]):
    kind = "profile"

    def record(self, plan: JobPlan, header: dict[str, Any]) -> Profile:
        return Profile(**header)

    def work(self, execution: Execution[Profile]) -> None:
        execution.each_case(lambda case: Profiling(case.name, case.sides))


class Profiling(Task[Profiled]):
    def do(self, context: RunContext, log: Path, on_step: Callable[[str], None]) -> Profiled:
        return _profile(context, self.cases[0], log, on_step).model_copy(update={"case": self.name})

    def failed(self, results: list[Result]) -> Profiled:
        return Profiled(case=self.name, result=results[0])

    def results(self, outcome: Profiled) -> Sequence[Result]:
        return [outcome.result]


def _profile(context: RunContext, case: Case, log: Path, on_step: Callable[[str], None]) -> Profiled:
    home = artifacts_of(log)
    with context.holding([case], on_step) as context, context.trial(case, log, on_step) as trial:
        with contextlib.suppress(Ended):
            trial.equip(context.builds)
            with Profiler.start(trial) as profiler:
                eager = _in_turns_with_eager(context, trial, profiler, log)
                files = _graphs(case, profiler)
                result = trial.result([profiler.finish()])
        if trial.fault:
            return Profiled(case=case.name, result=trial.result([]))
        rows = ops.ops(profiler.capture, profiler.rounds, latency := profiler.latency)
        for again in (False, True):
            if limits := peaks.of_device(context, case, result, log, on_step, again):
                roofline.add(rows, profiler.capture, limits)
            if not (impossible := [op.name for op in rows if op.is_impossible]):
                break
    if limits is None:
        result.notes.append("it has no roofline, since the device's peaks could not be measured. A CPU's need cc")
    elif impossible:
        result.warnings.append(
            f"{impossible[0]} took less time than this device needs for its arithmetic: "
            "it skips work, computes at a lower precision, or is not timed to its end"
        )
    files["trace.json"] = chrome_trace.trace(case.name, profiler.capture, profiler.rounds[-1])
    home.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (home / name).write_text(text, "utf-8", "replace")
    *graphs, trace = (shown(home / name) for name in files)
    if (total := sum(op.seconds for op in rows)) > _OVERLAP * latency:
        result.warnings.append(
            f"the ops add up to {total / latency:.0%} of the latency: they overlap, or the profiler slows them"
        )
    unaccounted = max(latency - total, 0)
    profiled = Profiled(
        case=case.name, result=result, latency=latency, unaccounted=unaccounted, ops=rows, trace=trace, graphs=graphs
    )
    profiled.peaks = limits
    if eager:
        profiled.eager_latency = eager.latency
        if eager.latency > _GAIN * latency:
            extra = (sum(profiler.worker.compile_ns.values()) - sum(eager.worker.compile_ns.values())) / 1e9
            profiled.pays_off_after = 1 + math.ceil(max(extra, 0) / (eager.latency - latency))
    return profiled


def _in_turns_with_eager(context: RunContext, trial: Trial, profiler: Profiler, log: Path) -> Profiler | None:
    """Profiles the case. Gives eager's profiler too, if the model runs without a compiler here."""
    case, bundle, eager = trial.launcher.case, profiler.worker.bundle, None
    is_module = bundle.framework == TORCH and not bundle.recipe.file_kind
    if is_module and trial.facts.is_compiled and trial.facts.can_pause and not trial.launcher.packed:
        settings = {key: value for key, value in case.settings.items() if not key.startswith(_OF_THE_COMPILER)}
        plain = replace(case, settings=settings | {"backend": BASELINE})
        with context.trial(plain, log.with_suffix(".eager.log"), lambda _: None) as own, contextlib.suppress(Ended):
            profiler.worker.set_paused(True)
            own.equip(context.builds)
            with Profiler.start(own) as started:
                take_turns([profiler, started])
                eager = started
        profiler.worker.set_paused(False)
    if trial.fault:
        raise Ended
    take_turns([profiler])
    return eager


def _graphs(case: Case, profiler: Profiler) -> dict[str, str]:
    """The content of each file."""
    capture, told, files = profiler.capture, profiler.graphs(), {}
    if (imported := Capture(nodes=told["imported"]["nodes"], kernels=told["imported"]["kernels"])).nodes:
        files["imported.txt"] = told["imported"]["text"] or graph_text.listing(imported)
        files["imported.svg"] = graph_picture.picture(f"{case.name}, as imported", imported.nodes, {})
    seconds = ops.node_seconds(profiler.rounds)
    files["optimised.txt"] = told["optimised"] or graph_text.listing(capture)
    files["optimised.svg"] = graph_picture.picture(f"{case.name}, as optimised", capture.nodes, seconds)
    return files
