"""Runs cases: checks them, times them and records them."""

import contextlib
import functools
import shlex
from dataclasses import replace

from jitlap.errors import ClusterError, InputError
from jitlap.host.machine import machine
from jitlap.host.slots import chore
from jitlap.packs import unpack
from jitlap.pipeline import job
from jitlap.pipeline import resume as resuming
from jitlap.pipeline.choice import Names, SuitePath, choice
from jitlap.pipeline.lab import Lab, Tls
from jitlap.pipeline.resume import Method
from jitlap.pipeline.task import Errand, Timing
from jitlap.record.progress import Progress
from jitlap.record.result import Result
from jitlap.record.run import Run
from jitlap.store import storage
from jitlap.store.run_folder import RunFolder
from jitlap.store.storage import Db
from jitlap.suite import parts
from jitlap.suite import plan as planning
from jitlap.suite.flags import Given
from jitlap.suite.plan import Plan
from jitlap.vcs.source import source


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
    slots: str | int | None = None,
    part: str | None = None,
    cluster: str | None = None,
    tls: Tls = None,
    resume: bool | str = False,
    db: Db = None,
    artifacts: Db = None,
    progress: Progress | None = None,
) -> Run:
    """Runs the chosen cases, and returns the record that it also writes to `.jitlap/runs/ID/`.

    `suite` may be a pack. A list in `settings` is a matrix axis, and `keywords` keep the cases that have one of them
    in their name. `size` is one of the suite's `sizes`, by default its first.
    Each case is timed for `budget` seconds in each of `processes` fresh workers, which may take `max_memory` bytes.
    `slots`, `part`, `cluster` and `tls` are as on the command line.
    `resume` goes on with the latest unfinished run, or the one with that id, by the method that it began with.
    The record goes into the history `db` too, and its folder to the store `artifacts`, if there is one.
    If that fails, its `history_error` or `artifacts_error` says why.
    Raises `InputError` before anything runs, and `ClusterError` without the scheduler. A case that fails is a result.
    """
    job.check_positive(processes=processes, budget=budget, max_memory=max_memory)
    place, lab = storage.places(db, artifacts), Lab.of(slots, cluster, tls)
    tls_file = lab.cluster.tls if lab.cluster else None
    method = Method(processes, budget, max_memory, slots, cluster, tls_file, unpack.is_pack(suite))
    chosen = choice(suite, workloads, backends, settings, keywords, pass_env, size, takes_pack=True)
    with contextlib.ExitStack() as holds:
        given, measured = None, None
        if method.is_packed:
            if cluster:
                raise InputError("a pack runs on the machine that it is given to. Leave --cluster out")
            with chore("the unpacking of a pack", job.teller(progress, str(suite), 0, 1)):
                given, packed, measured = unpack.unpack(chosen, lab.threads, job.cache(), place.artifacts, holds)
            lab = replace(lab, packed=packed)
        elif suite is not None or workloads or backends or settings or keywords or size or not resume:
            given = planning.make(chosen, lab.threads)
        share = parts.part(part, {case.name: case for case in given.cases}) if given else None
        if given and share:
            given = replace(given, cases=[case for case in given.cases if case.name in share])
        cache = job.cache()
        if resume:
            folder = resuming.find(None if resume is True else resume, given)
            holds.enter_context(folder.held())
            record = folder.load_run()
            plan, method = resuming.load(folder, record, given, method)
            if not record.pending:
                return record
            lab = replace(Lab.of(method.slots, method.cluster, method.tls), packed=lab.packed)
            resuming.refuse_if_unlike(record, None if method.cluster else machine(), measured or source())
            do = holds.enter_context(lab.open(cache, plan.pass_env, method.max_memory, is_resumed=True))
        else:
            assert given is not None
            plan, notes = given, lab.notes(given.cases)
            do = holds.enter_context(lab.open(cache, plan.pass_env, method.max_memory))
            holds.enter_context((folder := RunFolder.create()).held())
            record = Run(**job.header(folder, plan.suite, plan.pass_env, share, notes), arguments=plan.arguments)
            record.source, record.pending = measured or record.source, [case.name for case in plan.cases]
            record.reproduce = shlex.join(["jitlap", "run", *plan.as_given, *job.flags(slots=slots, part=part)])
            resuming.save(folder, plan, method)
            folder.save(record)
        try:
            do(_errands(plan, method, folder, record, progress))
        except (KeyboardInterrupt, ClusterError) as error:
            record = folder.load_run()  # what is on disk is whole, wherever the interrupt fell
            folder.save(record)
            if isinstance(error, ClusterError):
                raise ClusterError(f"{error}. Go on with: jitlap run --resume {record.id}") from None
            raise job.Interrupted(record) from None
        except OSError as error:
            error.add_note(f"Then go on with: jitlap run --resume {record.id}")
            raise
        if not (method.is_packed or method.cluster or any("command" in case.settings for case in plan.cases)):
            # A model's files may have been edited meanwhile. A command may write to tracked files itself.
            record.source.dirty |= (now := source()).dirty or now.commit != record.source.commit
        order = {case.name: index for index, case in enumerate(plan.cases)}
        record.results.sort(key=lambda result: order[result.case])
        job.finish(folder, record, place)
    return record


def _errands(plan: Plan, method: Method, folder: RunFolder, record: Run, progress: Progress | None) -> list[Errand]:
    def keep(tell: job.Teller, result: Result) -> None:
        folder.add(record, result)
        tell(result=result)

    pending, errands = set(record.pending), []
    for index, case in enumerate(plan.cases):
        if case.name in pending:
            tell, task = (
                job.teller(progress, case.name, index, len(plan.cases)),
                Timing(case, method.processes, method.budget),
            )
            errands.append(Errand(task, folder.log_path(index, case.name), tell, functools.partial(keep, tell)))
    return errands
