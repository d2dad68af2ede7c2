"""Says where the time of each case goes."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from jitlap.analysis.kernels import ops
from jitlap.jobs.profile import chrome_trace, graph_picture, graph_text
from jitlap.measure.context import RunContext
from jitlap.measure.model.profiler import Profiler, take_turns
from jitlap.measure.trial import Ended
from jitlap.pipeline import job
from jitlap.pipeline.choice import Names, SuitePath, choose
from jitlap.record.case import Case
from jitlap.record.kernels import Capture
from jitlap.record.profile import Profile, Profiled
from jitlap.record.progress import Progress
from jitlap.store import storage
from jitlap.store.run_folder import RunFolder, artifacts_of, shown
from jitlap.store.storage import Db
from jitlap.suite.flags import Given

_OVERLAP = 1.1


def profile(
    suite: SuitePath = None,
    *,
    workloads: Names = (),
    backends: Names = (),
    settings: Given | None = None,
    keywords: Names = (),
    size: str | None = None,
    max_memory: int | None = None,
    pass_env: Names = (),
    db: Db = None,
    artifacts: Db = None,
    progress: Progress | None = None,
) -> Profile:
    """Checks each chosen case, and gives the time of each op or kernel in one call of the model.

    The record, a Chrome trace, and the graphs as text and as pictures are written to `.jitlap/runs/ID/`.
    """
    job.check_positive(max_memory=max_memory)
    place = storage.places(db, artifacts)
    plan = choose(suite, workloads, backends, settings, keywords, pass_env, size)
    cache, folder = job.cache(), RunFolder.create()
    record = Profile(**job.header(folder, plan.suite, plan.pass_env), pending=[case.name for case in plan.cases])
    with job.recording(folder, record, place), RunContext.open(cache, plan.pass_env, max_memory) as context:
        for index, case in enumerate(plan.cases):
            tell = job.teller(progress, case.name, index, len(plan.cases))
            record.cases.append(found := _profile(context, case, folder.log_path(index, case.name), tell))
            record.pending.remove(case.name)
            folder.save_now_and_then(record)
            tell(result=found.result)
    return record


def _profile(context: RunContext, case: Case, log: Path, on_step: Callable[[str], None]) -> Profiled:
    home = artifacts_of(log)
    with context.trial(case, log, on_step) as trial:
        with contextlib.suppress(Ended):
            trial.equip(context.builds)
            with Profiler.start(trial) as profiler:
                take_turns([profiler])
                files = _graphs(case, profiler)
                result = trial.result([profiler.finish()])
        if trial.fault:
            return Profiled(case=case.name, result=trial.result([]))
    files["trace.json"] = chrome_trace.trace(case.name, profiler.capture, profiler.sittings[-1])
    home.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (home / name).write_text(text, "utf-8", "replace")
    *graphs, trace = (shown(home / name) for name in files)
    rows = ops.ops(profiler.capture, profiler.sittings, latency := profiler.latency)
    if (total := sum(op.seconds for op in rows)) > _OVERLAP * latency:
        result.warnings.append(
            f"the ops add up to {total / latency:.0%} of the latency: they overlap, or the profiler slows them"
        )
    unaccounted = max(latency - total, 0)
    return Profiled(
        case=case.name, result=result, latency=latency, unaccounted=unaccounted, ops=rows, trace=trace, graphs=graphs
    )


def _graphs(case: Case, profiler: Profiler) -> dict[str, str]:
    """The content of each file."""
    capture, told, files = profiler.capture, profiler.graphs(), {}
    if (imported := Capture(nodes=told["imported"]["nodes"], kernels=told["imported"]["kernels"])).nodes:
        files["imported.txt"] = told["imported"]["text"] or graph_text.listing(imported)
        files["imported.svg"] = graph_picture.picture(f"{case.name}, as imported", imported.nodes, {})
    seconds = ops.node_seconds(profiler.sittings)
    files["optimised.txt"] = told["optimised"] or graph_text.listing(capture)
    files["optimised.svg"] = graph_picture.picture(f"{case.name}, as optimised", capture.nodes, seconds)
    return files
