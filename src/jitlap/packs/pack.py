"""Builds a suite here, to be run on a machine that has only the compiler's runtime."""

import contextlib
import os
import platform
import re
from datetime import UTC, datetime
from pathlib import Path

from jitlap import __version__
from jitlap.errors import InputError, check_positive
from jitlap.host import slots
from jitlap.host.machine import machine
from jitlap.measure.context import RunContext, prepared_cache
from jitlap.packs.packing import Packer
from jitlap.pipeline.choice import Names, SuitePath, Workloads, choose
from jitlap.record.base import Record
from jitlap.record.pack import Contents
from jitlap.record.progress import CaseProgress, Progress
from jitlap.record.result import FAILURES, Result, Status
from jitlap.store import packs, storage
from jitlap.store.artifacts import location
from jitlap.store.run_folder import RunFolder, prepare_project_folder, project_folder
from jitlap.store.storage import Db
from jitlap.suite.flags import Given
from jitlap.vcs.source import source

STORED = "pack:"
"""Before the name of a pack in the artifact store."""


class CaseInPack(Record):
    case: str
    status: Status
    reason: str | None
    is_compiled: bool
    known_failure: str | None


class Pack(Record):
    pack: str
    size: int
    cases: list[CaseInPack]

    def exit_status(self) -> int:
        """1 if a case could not be built, and 3 if this machine lacks what one needs."""
        statuses = {case.status for case in self.cases if not case.known_failure}
        return 1 if statuses.intersection(FAILURES) else 3 if "unavailable" in statuses else 0


def pack(
    suite: SuitePath = None,
    *,
    output: str | os.PathLike[str] | None = None,
    name: str | None = None,
    workloads: Workloads = (),
    backends: Names = (),
    settings: Given | None = None,
    keywords: Names = (),
    size: str | None = None,
    max_memory: int | None = None,
    pass_env: Names = (),
    artifacts: Db = None,
    progress: Progress | None = None,
) -> Pack:
    """Writes the chosen cases' bundles, compiled programs and `build_outputs` to one `.tar.zst`, which `run` takes.

    With no `output`, it goes to the store `artifacts` as `pack:NAME`, or else to `NAME.tar.zst`. The `name` is by
    default the suite's. A case that cannot be built is packed with its failure, which `run` then reports.
    """
    check_positive(max_memory=max_memory)
    plan = choose(suite, workloads, backends, settings, keywords, pass_env, size)
    for case in plan.cases:
        if case.settings != case.public_settings:
            raise InputError(f"{case.name}: has a secret setting, which a pack would give away. Use pass_env for it")
        if "pip" in case.settings:
            raise InputError(f"{case.name}: pip needs a network where the pack is run. Use python, or install it there")
    stored = stored_name(
        name := name or re.sub(r"[^\w.-]+", "-", plan.suite or "cases", flags=re.ASCII).strip(".-") or "cases"
    )
    artifact_store = None if output else storage.open_artifacts(location.find(artifacts))
    contents = Contents(
        jitlap=__version__,
        made=datetime.now(UTC),
        machine=machine(),
        system=platform.system(),
        source=source(),
        cases=[],
        **{key: getattr(plan, key) for key in ("suite", "arguments", "pass_env")},
    )
    cache, logs = prepared_cache(), RunFolder(project_folder() / "packs" / name)
    prepare_project_folder()
    with contextlib.ExitStack() as holds:
        context = holds.enter_context(RunContext.open(cache, plan.pass_env, max_memory))
        scratch = cache.start_partial(holds)
        packer = Packer(context, plan.cases, scratch, holds)
        for index, case in enumerate(plan.cases):
            on_step = CaseProgress(progress, case.name, index, len(plan.cases))
            contents.cases.append(entry := packer.add(case, logs.log_path(index, case.name), on_step))
            on_step.done(Result(case=case.name, settings={}, status=entry.status, reason=entry.reason))
        path = scratch / f"pack{packs.SUFFIX}" if artifact_store else Path(output or f"{name}{packs.SUFFIX}")
        with slots.chore("the writing of a pack", CaseProgress(progress, name, len(plan.cases) - 1, len(plan.cases))):
            packs.write(path, contents, packer.files)
        if artifact_store:
            artifact_store.push(stored, {path.name: path}, contents.made)
        cases = [
            CaseInPack(
                **entry.model_dump(include={"case", "status", "reason"}),
                is_compiled=bool(entry.program),
                known_failure=entry.known_failure[0] if entry.known_failure else None,
            )
            for entry in contents.cases
        ]
        return Pack(pack=f"{STORED}{name}" if artifact_store else str(path), size=path.stat().st_size, cases=cases)


def stored_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,99}", name, re.ASCII):
        raise InputError(f"{name!r} is not a pack's name. Use up to 100 letters, digits and .+-_")
    return f"packs/{name}"
