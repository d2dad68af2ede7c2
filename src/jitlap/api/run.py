"""Runs cases: checks them, times them and records them."""

import math
import os
from datetime import UTC, datetime
from pathlib import Path

from jitlap import __version__
from jitlap.api.choice import Names, SuitePath, choose
from jitlap.bundle.cache import Cache
from jitlap.record.progress import Progress, Step
from jitlap.record.run import Run
from jitlap.runner import environment
from jitlap.runner import resume as resuming
from jitlap.runner.bench import Bench, Method
from jitlap.runner.bundles import Bundles
from jitlap.runner.folder import RunFolder, read_run
from jitlap.runner.machine import machine, source
from jitlap.suite.flags import Given
from jitlap.suite.plan import Plan
from jitlap.text.errors import InputError


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run. `run` holds what was finished."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run


def run(
    suite: SuitePath = None,
    *,
    workloads: Names = (),
    backends: Names = (),
    settings: Given | None = None,
    keywords: Names = (),
    processes: int = 1,
    budget: float = 2.0,
    max_memory: int | None = None,
    pass_env: Names = (),
    resume: bool | str = False,
    progress: Progress | None = None,
) -> Run:
    """Runs the chosen cases, and returns the record that it also writes to `.jitlap/runs/ID/`.

    A list in `settings` is a matrix axis, and `keywords` keep the cases that have one of them in their name.
    Each case is timed for `budget` seconds in each of `processes` fresh workers, which may take `max_memory` bytes.
    `resume` goes on with the latest unfinished run, or the one with that id, by the method that it began with.
    Raises `InputError` before anything runs. A case that fails is a result, never an exception.
    """
    method = _method(processes, budget, max_memory)
    chosen = suite is not None or workloads or backends or settings or keywords
    given = choose(suite, workloads, backends, settings, keywords, pass_env) if chosen or not resume else None
    cache = Cache.from_environment()
    cache.prepare()
    folder = resuming.find(None if resume is True else resume, given) if resume else RunFolder.create()
    with folder.held():
        if resume:
            record = folder.load()
            plan, method = resuming.load(folder, record, given)
            if not record.pending:
                return record
            resuming.refuse_if_unlike(record, machine(), source())
        else:
            assert given is not None
            plan, record = given, _new_record(folder, given)
            resuming.save(folder, plan, method)
            folder.save(record)
        try:
            _run_pending(
                plan, Bench(Bundles(cache), method, plan.pass_env), folder, record, progress or (lambda _: None)
            )
        except KeyboardInterrupt:
            record = folder.load()  # what is on disk is whole, wherever the interrupt fell
            folder.save(record)
            raise Interrupted(record) from None
        record.finished = datetime.now(UTC)
        folder.save(record)
    cache.trim()
    return record


def load_run(run: str | os.PathLike[str] | None = None) -> Run:
    """Reads a run by its id, its folder or a JSON file of it. With no argument, reads the latest one here."""
    if run is not None and os.path.isfile(run) and Path(run).name != "run.json":
        return read_run(Path(run))
    if run is not None and os.path.isfile(run):
        return RunFolder(Path(run).parent).load()
    return RunFolder.find(None if run is None else os.fspath(run)).load()


def _method(processes: int, budget: float, max_memory: int | None) -> Method:
    if processes < 1:
        raise InputError(f"--processes is {processes}, but it takes a whole number from 1 up")
    if not 0 < budget < math.inf:
        raise InputError(f"--budget is {budget}, but it takes a time above zero")
    if max_memory is not None and max_memory < 1:
        raise InputError(f"--max-memory is {max_memory}, but it takes a size above zero")
    return Method(processes, budget, max_memory)


def _new_record(folder: RunFolder, plan: Plan) -> Run:
    notes = []
    if names := environment.withheld(plan.pass_env):
        notes.append(f"workers do not see {', '.join(names)} from this shell. To pass a variable, use --pass-env NAME")
    return Run(
        id=folder.path.name,
        started=datetime.now(UTC),
        jitlap=__version__,
        suite=plan.suite,
        machine=machine(),
        source=source(),
        notes=notes,
        pending=[case.name for case in plan.cases],
    )


def _run_pending(plan: Plan, bench: Bench, folder: RunFolder, record: Run, progress: Progress) -> None:
    pending = set(record.pending)
    for index, case in enumerate(plan.cases):
        if case.name not in pending:
            continue
        place = (case.name, index + 1, len(plan.cases))

        def on_step(doing: str, place: tuple[str, int, int] = place) -> None:
            progress(Step(*place, doing=doing))

        result = bench.run(case, folder.log_path(index, case.name), on_step)
        folder.add(record, result)
        progress(Step(*place, result=result))
