"""Takes any job from its request to its stored record."""

import contextlib
import shlex
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from jitlap import __version__
from jitlap.children import environment
from jitlap.errors import ClusterError, Interrupted, check_positive
from jitlap.host.machine import machine
from jitlap.measure.context import prepared_cache
from jitlap.pipeline import resume
from jitlap.pipeline.job import Execution, Job, R
from jitlap.pipeline.plan import JobPlan
from jitlap.pipeline.request import JobRequest
from jitlap.record.job import JobRecord, Part
from jitlap.store import storage
from jitlap.store.run_folder import RunFolder
from jitlap.vcs.source import source


def execute(job: Job[R], request: JobRequest) -> R:
    check_positive(max_memory=request.max_memory)
    _ = request.places, request.lab  # a slip in either is refused before any work
    with contextlib.ExitStack() as holds:
        plan, part = None, None
        if request.chooses_cases or not request.resume:
            plan, part = job.plan(request, holds).part(request.part)
        if request.resume:
            folder = resume.find(job.kind, request.resume, plan)
            holds.enter_context(folder.held())
            record: R = folder.load()  # type: ignore[assignment]
            if record.finished and not folder.work.exists():
                return record
            request = resume.with_storage(folder, request)
            if record.finished:
                _deliver(folder, record, request.places)
                return record
            job, request, plan = resume.load(folder, record, job, request, plan)
            _ = request.places
            dispatch = holds.enter_context(
                request.lab.open(prepared_cache(), plan, request.max_memory, is_resumed=True)
            )
            folder.save(record)
        else:
            assert plan is not None
            plan, folder = plan.pinned(), RunFolder.new()
            record = job.record(plan, _header(job, request, plan, part, folder))
            dispatch = holds.enter_context(request.lab.open(prepared_cache(), plan, request.max_memory))
            folder.create(record, resume.dump(job, request, plan))
            holds.enter_context(folder.held())
        with _resumable(folder, record):
            job.work(Execution(request, plan, record, folder, dispatch))
            if not (plan.packed or request.cluster or any("command" in case.settings for case in plan.all_sides)):
                # A model's files may have been edited meanwhile. A command may write to tracked files itself.
                record.source.dirty |= (now := source()).dirty or now.commit != record.source.commit
            record.finished = datetime.now(UTC)
            folder.save(record)
        _deliver(folder, record, request.places)
    return record


def _header(job: Job[R], request: JobRequest, plan: JobPlan, part: Part | None, folder: RunFolder) -> dict[str, Any]:
    notes = request.lab.notes(plan.all_sides)
    if part:
        notes.append(part.note)
    if names := environment.withheld(plan.pass_env):
        notes.append(f"workers do not see {', '.join(names)} from this shell. To pass a variable, use --pass-env NAME")
    command = ["jitlap", job.kind, *plan.as_given, *job.flags(plan)]
    memory = request.max_memory and f"{request.max_memory}B"
    for flag, value in (("--max-memory", memory), ("--slots", request.slots), ("--part", request.part)):
        if value is not None:
            command += [flag, str(value)]
    return {
        "id": folder.path.name,
        "started": datetime.now(UTC),
        "jitlap": __version__,
        "suite": plan.suite,
        "machine": machine(),
        "source": plan.source or source(),
        "reproduce": shlex.join(command),
        "part": part,
        "notes": notes,
        "pending": plan.names,
    }


@contextlib.contextmanager
def _resumable(folder: RunFolder, record: JobRecord) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, ClusterError) as error:
        record = folder.load()  # what is on disk is whole, wherever the interrupt fell
        folder.save(record)
        if isinstance(error, ClusterError):
            raise ClusterError(f"{error}. Go on with: {record.resume}") from None
        raise Interrupted(record) from None
    except OSError as error:
        error.add_note(f"Then go on with: {record.resume}")
        raise


def _deliver(folder: RunFolder, record: JobRecord, places: storage.Places) -> None:
    for path in folder.work.iterdir():
        path.unlink()
    storage.keep(places, folder, record)
    folder.work.rmdir()
