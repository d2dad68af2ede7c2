"""Compares the kernels that two sides generate."""

import os
import shlex
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from jitlap.errors import ArtifactError, InputError
from jitlap.host.limits import usable_cores
from jitlap.jobs.replay.capture import CapturedSide, contrast, faults, take
from jitlap.measure.context import RunContext
from jitlap.pipeline import job
from jitlap.pipeline.choice import Names, SuitePath, choice
from jitlap.record.case import WORKING_TREE, Case
from jitlap.record.kernels import Difference
from jitlap.record.progress import Progress
from jitlap.record.replay import KernelReference, Replay, Replayed, SavedCase
from jitlap.store import storage
from jitlap.store.artifacts.location import Location
from jitlap.store.references import References
from jitlap.store.run_folder import RunFolder, artifacts_of, project_folder, shown
from jitlap.store.storage import Db
from jitlap.suite import sides as siding
from jitlap.suite.flags import Given
from jitlap.suite.sides import CasePair, Side
from jitlap.vcs import source


def replay(
    suite: SuitePath = None,
    *,
    base: Side | None = None,
    head: Side | None = None,
    workloads: Names = (),
    backends: Names = (),
    settings: Given | None = None,
    keywords: Names = (),
    size: str | None = None,
    save: str | None = None,
    against: str | None = None,
    references: str | os.PathLike[str] | None = None,
    tag: str | None = None,
    part: str | None = None,
    max_memory: int | None = None,
    pass_env: Names = (),
    db: Db = None,
    artifacts: Db = None,
    progress: Progress | None = None,
) -> Replay:
    """Compiles each chosen case under the settings in `base` and those in `head`, and compares the kernels.

    `save` keeps the head's kernels under that name and its commit, and `against` takes the base from there. With
    `save` and at most one side, nothing is compared. `references` is their folder: by default `.jitlap/references`.
    They also go to and come from the store `artifacts`, if there is one.
    With a `tag`, changed kernels are a finding only if the commit's message or the pull request's title has it.
    With neither side nor reference, in a CI job of a pull request, the base is its merge base.
    The record is also written to `.jitlap/runs/ID/`. Raises `InputError` on bad input.
    """
    job.check_positive(max_memory=max_memory)
    place = storage.places(db, artifacts)
    if against is not None and base:
        raise InputError("--base and --against both give the base. Keep one")
    has_base = against is None and (save is None or bool(base and head))
    base, head = (siding.of_pull_request(base, head), head or {}) if has_base else ({}, head or base or {})
    chosen = choice(suite, workloads, backends, settings, keywords, pass_env, size)
    plan = siding.make(
        chosen, usable_cores(), base if has_base else head, head, ("--base" if has_base else "--head", "--head")
    )
    saved_kernels = References(Path(references) if references else project_folder() / "references")
    ref = str(head.get("git", WORKING_TREE))
    commit = None if ref == WORKING_TREE else source.commit(ref)
    if against is not None and (bucket := storage.open_artifacts(place.artifacts)):
        from jitlap.store.artifacts.transfer import references_for

        for fetched in references_for(bucket, against, source.past(commit)):
            saved_kernels.prepare(fetched.name)
            saved_kernels.save(fetched)
    reference, notes = (None, []) if against is None else _reference(saved_kernels, against, commit, plan.cases)
    plan, share = siding.part_of(plan, part)
    if save is not None:
        saved_kernels.prepare(save)
    cache, folder = job.cache(), RunFolder.create()
    record = Replay(
        **job.header(folder, plan.suite, plan.pass_env, share),
        base=Case(dict(base)).public_settings,
        head=Case(dict(head)).public_settings,
        against=reference.label if reference else None,
        pending=[pair.name for pair in plan.cases],
        tag=tag,
        advisory=tag is not None and not source.has_tag(tag),
    )
    again = [*plan.as_given, *siding.arguments(base, head), *["--against", str(record.against)] * bool(reference)]
    record.reproduce = shlex.join(["jitlap", "replay", *again, *job.flags(part=part)])
    record.notes += notes
    if reference and reference.machine.cpu != record.machine.cpu:
        record.notes.append(f"the reference is from another CPU, {reference.machine.cpu}, whose kernels may differ")
    kept: list[SavedCase] = []
    with job.recording(folder, record, place), RunContext.open(cache, plan.pass_env, max_memory) as context:
        for index, pair in enumerate(plan.cases):
            log, tell = folder.log_path(index, pair.name), job.teller(progress, pair.name, index, len(plan.cases))
            before = _take(context, pair, "base", log, tell) if has_base else _recall(reference, pair)
            after = _take(context, pair, "head", log, tell)
            record.cases.append(found := _replayed(pair, before, after, reference, log))
            if save is not None:
                after.varies()  # which cannot be found out later
                kept.append(SavedCase(key=pair.key, result=after.result, capture=after.capture))
            record.pending.remove(pair.name)
            folder.save_now_and_then(record)
            tell(difference=found)
        job.refuse_if_idle([case.results for case in record.cases], folder)
        saved = None if save is None or not kept else _save(saved_kernels, save, commit, kept, record)
    if saved and place.artifacts:
        _push(place.artifacts, saved, record)
    return record


def _push(place: Location, reference: KernelReference, record: Replay) -> None:
    from jitlap.store.artifacts.artifact_store import ArtifactStore
    from jitlap.store.artifacts.transfer import push_reference

    try:
        push_reference(ArtifactStore(place), reference, record.id)
    except (ArtifactError, InputError) as error:
        record.artifacts_error = f"{error}. The reference is saved only here, so run this again later"


def _take(context: RunContext, pair: CasePair, side: str, log: Path, on_step: Callable[[str], None]) -> CapturedSide:
    case = pair.base if side == "base" else pair.head
    return take(context, case, log.with_suffix(f".{side}.log"), lambda doing: on_step(f"{doing} ({side})"))


def _reference(
    saved_kernels: References, text: str, commit: str | None, cases: list[CasePair]
) -> tuple[KernelReference, list[str]]:
    reference, is_last_resort = saved_kernels.find(text, source.past(commit))
    if not any(_recall(reference, pair) for pair in cases):
        raise InputError(
            f"--against: {reference.label} has none of these cases, such as {cases[0].name!r}. It has "
            f"{reference.cases[0].result.case!r}. Choose cases as for --save, and give what differs as --head"
        )
    notes = ["the reference was saved with uncommitted changes"] * reference.dirty
    if is_last_resort and reference.commit:
        notes.append(f"no reference {reference.name} is at an ancestor of this commit, so the last one saved was used")
    return reference, notes


def _recall(reference: KernelReference | None, pair: CasePair) -> CapturedSide | None:
    cases = reference.cases if reference else []
    kept = next((one for one in cases if one.key == pair.key), None)
    kept = kept or next((one for one in cases if one.result.case == pair.head.name), None)
    return CapturedSide(kept.result, kept.capture) if kept else None


def _replayed(
    pair: CasePair, base: CapturedSide | None, head: CapturedSide, reference: KernelReference | None, log: Path
) -> Replayed:
    found: Difference
    if base:
        found = contrast(base, head)
    elif reference:
        found = Difference(verdict="broken", reason=f"{reference.label} lacks this case. Save it there with --save")
    else:
        found = Difference(verdict="captured" if head.capture else "broken", reason=faults({"head": head}) or None)
    fields = {name: getattr(found, name) for name in Difference.model_fields}
    replayed = Replayed(**fields, case=pair.name, base=base.result if base else None, head=head.result)
    if found.changes:
        patch = Path(f"{artifacts_of(log)}.diff")
        patch.parent.mkdir(exist_ok=True)
        patch.write_text("".join(change.diff for change in found.changes), "utf-8", "replace")
        replayed.patch = shown(patch)
    return replayed


def _save(
    saved_kernels: References, name: str, commit: str | None, kept: list[SavedCase], record: Replay
) -> KernelReference | None:
    """All or nothing, so that no branch is compared with a main that was broken."""
    spoilt = [one for one in kept if one.result.is_finding() or one.result.status == "unavailable"]
    if spoilt or not any(one.capture for one in kept):
        first = (spoilt or kept)[0].result
        record.notes.append(f"nothing was saved, since {first.case} is {first.status}. Any earlier {name} is as it was")
        return None
    reference = KernelReference(
        name=name,
        commit=commit or record.source.commit,
        dirty=commit is None and bool(record.source.dirty),
        saved=datetime.now(UTC),
        jitlap=record.jitlap,
        machine=record.machine,
        cases=kept,
    )
    saved_kernels.save(reference)
    record.saved = reference.label
    return reference
