"""Runs cases: checks them, times them and records them."""

import os
import shlex
from pathlib import Path

from jitlap.api import history, job
from jitlap.api.choice import Names, SuitePath, choose
from jitlap.api.history import Db
from jitlap.record.kinds import Stored
from jitlap.record.progress import Progress
from jitlap.record.run import Run
from jitlap.runner import resume as resuming
from jitlap.runner.bench import Bench, Method
from jitlap.runner.folder import RunFolder, read_run
from jitlap.runner.machine import machine
from jitlap.suite.flags import Given
from jitlap.suite.plan import Plan
from jitlap.suite.source import source
from jitlap.text.errors import InputError


def run(
    suite: SuitePath = None,
    *,
    workloads: Names = (),
    backends: Names = (),
    settings: Given | None = None,
    keywords: Names = (),
    size: str | None = None,
    processes: int = 1,
    budget: float = 2.0,
    max_memory: int | None = None,
    pass_env: Names = (),
    resume: bool | str = False,
    db: Db = None,
    artifacts: Db = None,
    progress: Progress | None = None,
) -> Run:
    """Runs the chosen cases, and returns the record that it also writes to `.jitlap/runs/ID/`.

    A list in `settings` is a matrix axis, and `keywords` keep the cases that have one of them in their name.
    `size` is one of the suite's `sizes`, by default its first.
    Each case is timed for `budget` seconds in each of `processes` fresh workers, which may take `max_memory` bytes.
    `resume` goes on with the latest unfinished run, or the one with that id, by the method that it began with.
    The record goes into the history `db` too, and its folder to the store `artifacts`, if there is one.
    If that fails, its `history_error` or `artifacts_error` says why.
    Raises `InputError` before anything runs. A case that fails is a result, never an exception.
    """
    job.check_positive(processes=processes, budget=budget, max_memory=max_memory)
    place = history.places(db, artifacts)
    method = Method(processes, budget, max_memory)
    chosen = suite is not None or workloads or backends or settings or keywords or size
    given = choose(suite, workloads, backends, settings, keywords, pass_env, size) if chosen or not resume else None
    cache = job.cache()
    folder = resuming.find(None if resume is True else resume, given) if resume else RunFolder.create()
    with folder.held():
        if resume:
            record = folder.load_run()
            plan, method = resuming.load(folder, record, given)
            if not record.pending:
                return record
            resuming.refuse_if_unlike(record, machine(), source())
        else:
            assert given is not None
            plan, record = given, Run(**job.header(folder, given.suite, given.pass_env), arguments=given.arguments)
            record.reproduce = shlex.join(["jitlap", "run", *plan.as_given])
            record.pending = [case.name for case in plan.cases]
            resuming.save(folder, plan, method)
            folder.save(record)
        try:
            with Bench.open(cache, plan.pass_env, method.max_memory) as bench:
                _run_pending(plan, bench, method, folder, record, progress)
        except KeyboardInterrupt:
            record = folder.load_run()  # what is on disk is whole, wherever the interrupt fell
            folder.save(record)
            raise job.Interrupted(record) from None
        job.finish(folder, record, place)
    return record


def load_run(run: str | os.PathLike[str] | None = None, *, db: Db = None, artifacts: Db = None) -> Stored:
    """Reads any job's record by its id, its folder or its file. The default is this folder's latest.

    An id that has no folder here gets it from the artifact store, or else is looked for in the history.
    """
    if run is not None and os.path.isfile(run) and Path(run).name != "run.json":
        return read_run(Path(run))
    if run is not None and os.path.isfile(run):
        return RunFolder(Path(run).parent).load()
    try:
        folder = RunFolder.find(None if run is None else os.fspath(run))
    except InputError:
        places = history.places(db, artifacts)
        if run is not None and (shelf := history.shelf(places.artifacts)):
            from jitlap.api.carrying import fetch_run

            if fetched := fetch_run(shelf, os.fspath(run)):
                return fetched.load()
        if run is None or (record := history.stored_record(places.history, os.fspath(run))) is None:
            raise
        return record
    return folder.load()


def _run_pending(
    plan: Plan, bench: Bench, method: Method, folder: RunFolder, record: Run, progress: Progress | None
) -> None:
    pending = set(record.pending)
    for index, case in enumerate(plan.cases):
        if case.name in pending:
            tell = job.teller(progress, case.name, index, len(plan.cases))
            result = bench.run(case, folder.log_path(index, case.name), tell, method.processes, method.budget)
            folder.add(record, result)
            tell(result=result)
