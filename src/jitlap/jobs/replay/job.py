"""Compares the kernels that two sides generate."""

import contextlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Unpack

from jitlap.errors import ArtifactError, InputError
from jitlap.host.limits import usable_cores
from jitlap.jobs.replay.capture import CapturedSide, contrast, faults, keep_sources, take
from jitlap.jobs.replay.record import Replay, Replayed
from jitlap.measure.context import RunContext
from jitlap.pipeline.choice import Names, SuitePath
from jitlap.pipeline.execute import execute
from jitlap.pipeline.job import Execution, Job, work_file
from jitlap.pipeline.plan import JobPlan, PlannedCase
from jitlap.pipeline.request import JobOptions, JobRequest
from jitlap.pipeline.task import Task
from jitlap.record.case import WORKING_TREE, Case
from jitlap.record.kernel_reference import KernelReference, SavedCase
from jitlap.record.kernels import Capture, Difference
from jitlap.record.result import Result
from jitlap.store import storage
from jitlap.store.artifacts.location import Location
from jitlap.store.files import write_whole
from jitlap.store.references import References
from jitlap.store.run_folder import artifacts_of, project_folder, shown
from jitlap.suite import sides
from jitlap.suite.sides import Side
from jitlap.vcs import source
from jitlap.worker.protocol import reworded

_KERNELS = "kernels.json"


def replay(
    suite: SuitePath = None,
    *,
    base: Side | None = None,
    head: Side | None = None,
    save: str | None = None,
    against: str | None = None,
    references: str | os.PathLike[str] | None = None,
    tag: Names | None = None,
    **options: Unpack[JobOptions],
) -> Replay:
    """Compiles each chosen case under the settings in `base` and those in `head`, and compares the kernels.

    `save` keeps the head's kernels under that name and its commit, and `against` takes the base from there. With
    `save` and at most one side, nothing is compared. `references` is their folder: by default `.jitlap/references`.
    They also go to and come from the store `artifacts`, if there is one.
    With a `tag`, changed kernels are a finding only if the commit's message or the pull request's title has it.
    It may be several texts, and letter case does not matter.
    With neither side nor reference, in a CI job of a pull request, the base is its merge base.
    """
    if against is not None and base:
        raise InputError("--base and --against both give the base. Keep one")
    has_base = against is None and (save is None or bool(base and head))
    folder = os.fspath(references) if references else shown(project_folder() / "references")
    return execute(
        ReplayJob(has_base, save, against, folder, list(source.tags(tag))), JobRequest(suite, (base, head), **options)
    )


@dataclass
class ReplayJob(Job[Replay]):
    """Planning settles the last three fields, and turns `against` into the label of the very reference."""

    kind = "replay"

    has_base: bool
    save: str | None
    against: str | None
    references: str
    tag: Names | None
    commit: str | None = None  # of the head, unless that is the working tree
    notes: Sequence[str] = ()
    reference_saved: str | None = None

    def plan(self, request: JobRequest, holds: contextlib.ExitStack) -> JobPlan:
        """Kernels can depend on the number of threads, so slots leave that as it is."""
        base, head = request.sides
        if self.has_base:
            base, head = sides.of_pull_request(base, head), head or {}
            plan = JobPlan.paired(request.choice(), usable_cores(), base, head)
        else:
            head = head or base or {}
            plan = JobPlan.paired(request.choice(), usable_cores(), head, head, ("--head", "--head"))
            cases = [replace(case, sides=case.sides[1:]) for case in plan.cases]
            plan = replace(plan, cases=cases, sides=[{}, plan.sides[1]], side_arguments=sides.arguments({}, head))
        ref = str(head.get("git", WORKING_TREE))
        self.commit = None if ref == WORKING_TREE else source.commit(ref)
        if self.against is not None:
            self._choose_reference(self.against, request.places.artifacts, plan.cases)
        if self.save is not None:
            self._saved.prepare(self.save)
        return plan

    def flags(self, plan: JobPlan) -> list[str]:
        return [*plan.side_arguments, *(["--against", self.against] if self.against else [])]

    def record(self, plan: JobPlan, header: dict[str, Any]) -> Replay:
        base, head = plan.sides
        record = Replay(**header, base=base, head=head, against=self.against)
        record = record.under_tags(tags, source.titles()) if (tags := source.tags(self.tag)) else record
        record.notes += self.notes
        return record

    def work(self, execution: Execution[Replay]) -> None:
        record = execution.record
        reference = self._saved.find(self.against, ())[0] if self.against else None
        if reference and reference.saved.isoformat() != self.reference_saved:
            raise InputError(f"--against: {self.against} was saved again since run {record.id} began. Start a new run")
        execution.each_case(
            lambda case: Replaying(case.name, case.sides, self.against, _recall(reference, case), bool(self.save))
        )
        execution.refuse_if_idle(case.results.values() for case in record.cases)
        cpus = {(case.head.machine or record.machine).cpu for case in record.cases} - {None}
        if reference and cpus - {reference.machine.cpu}:
            record.notes.append(f"the reference is from another CPU, {reference.machine.cpu}, whose kernels may differ")
        if self.save is not None and record.cases:
            self._save(self.save, execution)

    @property
    def _saved(self) -> References:
        return References(Path(self.references).absolute())

    def _choose_reference(self, text: str, place: Location | None, cases: Sequence[PlannedCase]) -> None:
        artifact_store, past = storage.open_artifacts(place), source.past(self.commit)
        if artifact_store:
            from jitlap.store.artifacts.transfer import references_for

            for fetched in references_for(artifact_store, text, past):
                self._saved.prepare(fetched.name)
                self._saved.save(fetched)
        reference, is_last_resort = self._saved.find(text, past)
        if not any(_recall(reference, case) for case in cases):
            raise InputError(
                f"--against: {reference.label} has none of these cases, such as {cases[0].name!r}. It has "
                f"{reference.cases[0].result.case!r}. Choose cases as for --save, and give what differs as --head"
            )
        notes = ["the reference was saved with uncommitted changes"] if reference.dirty else []
        if is_last_resort and reference.commit:
            notes.append(
                f"no reference {reference.name} is at an ancestor of this commit, so the last one saved was used"
            )
        self.against, self.notes, self.reference_saved = reference.label, notes, reference.saved.isoformat()

    def _save(self, name: str, execution: Execution[Replay]) -> None:
        """All or nothing, so that no branch is compared with a main that was broken."""
        record, cases = execution.record, []
        for index, (planned, replayed) in enumerate(zip(execution.plan.cases, record.cases, strict=True)):
            kernels = work_file(execution.folder.log_path(index, planned.name), _KERNELS)
            capture = Capture.model_validate_json(kernels.read_bytes()) if kernels.exists() else None
            cases.append(SavedCase(key=planned.key, result=replayed.head, capture=capture))
        spoilt = [case for case in cases if case.result.is_finding() or case.result.status == "unavailable"]
        if spoilt or not any(case.capture for case in cases):
            first = (spoilt or cases)[0].result
            record.notes.append(
                f"nothing was saved, since {first.case} is {first.status}. Any earlier {name} is as it was"
            )
            return
        reference = KernelReference(
            name=name,
            commit=self.commit or record.source.commit,
            dirty=self.commit is None and bool(record.source.dirty),
            saved=datetime.now(UTC),
            jitlap=record.jitlap,
            machine=cases[0].result.machine or record.machine,
            cases=cases,
        )
        self._saved.prepare(name)
        self._saved.save(reference)
        record.saved = reference.label
        try:
            if artifact_store := storage.open_artifacts(execution.request.places.artifacts):
                from jitlap.store.artifacts.transfer import push_reference

                push_reference(artifact_store, reference, record.id)
        except (ArtifactError, InputError) as error:
            record.artifacts_error = f"{error}. The reference is saved only here, so run this again later"


@dataclass(frozen=True)
class Replaying(Task[Replayed]):
    """Its cases are the base and the head, or the head alone. Then `saved` is what the reference `against` has."""

    takes_all_threads = True

    against: str | None
    saved: SavedCase | None
    saves: bool

    def do(self, context: RunContext, log: Path, on_step: Callable[[str], None]) -> Replayed:
        def capture(side: str, case: Case) -> CapturedSide:
            own_log = log.with_suffix(f".{side}.log")
            return take(context, case, own_log, lambda doing: on_step(reworded(doing, f"{doing} ({side})")))

        base = capture("base", self.cases[0]) if len(self.cases) > 1 else None
        replayed = self._replayed(base, head := capture("head", self.cases[-1]))
        if self.saves and head.capture:
            head.varies()  # which cannot be found out later
            (kernels := work_file(log, _KERNELS)).parent.mkdir(exist_ok=True)
            write_whole(kernels, head.capture.model_dump_json())
        if replayed.changes:
            keep_sources(replayed, log)
            patch = Path(f"{artifacts_of(log)}.diff")
            patch.parent.mkdir(exist_ok=True)
            patch.write_text("".join(change.diff for change in replayed.changes), "utf-8", "replace")
            replayed.patch = shown(patch)
        return replayed

    def failed(self, results: list[Result]) -> Replayed:
        *base, head = (CapturedSide(result, None) for result in results)
        return self._replayed(base[0] if base else None, head)

    def results(self, outcome: Replayed) -> Sequence[Result]:
        return list(outcome.results.values())[-len(self.cases) :]

    def shown(self, outcome: Replayed) -> Difference:
        return outcome

    def _replayed(self, base: CapturedSide | None, head: CapturedSide) -> Replayed:
        difference: Difference
        if self.saved:
            base = CapturedSide(self.saved.result, self.saved.capture)
        if base:
            difference = contrast(base, head)
        elif self.against:
            difference = Difference(
                verdict="broken", reason=f"{self.against} lacks this case. Save it there with --save"
            )
        else:
            reason = faults({"head": head}) or None
            difference = Difference(verdict="captured" if head.capture else "broken", reason=reason)
        fields = {name: getattr(difference, name) for name in Difference.model_fields}
        return Replayed(**fields, case=self.name, base=base.result if base else None, head=head.result)


def _recall(reference: KernelReference | None, case: PlannedCase) -> SavedCase | None:
    cases = reference.cases if reference else []
    by_key = (saved for saved in cases if saved.key == case.key)
    return next(by_key, None) or next((saved for saved in cases if saved.result.case == case.sides[-1].name), None)
