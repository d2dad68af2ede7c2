"""Keeps a run's plan in its folder, and finds the run to go on with."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from jitlap.errors import InputError
from jitlap.record.case import Case, KnownFailure
from jitlap.record.machine import Machine, Source
from jitlap.record.run import Run
from jitlap.store.files import write_whole
from jitlap.store.run_folder import RunFolder, runs_folder
from jitlap.suite.plan import Plan
from jitlap.vcs.source import edits, source

_PLAN = "plan.json"


@dataclass(frozen=True)
class Method:
    """How and where every case of a run is measured."""

    processes: int
    budget: float
    max_memory: int | None
    slots: str | int | None = None
    cluster: str | None = None
    tls: str | None = None
    is_packed: bool = False


def save(folder: RunFolder, plan: Plan, method: Method) -> None:
    cases = [
        {
            "settings": case.public_settings,
            "has_secrets": case.public_settings != case.settings,
            "folder": str(case.folder),
            "known_failure": case.known_failure and asdict(case.known_failure),
            "implied": sorted(case.implied),
        }
        for case in plan.cases
    ]
    stored = {"method": asdict(method), "pass_env": plan.pass_env, "suite": plan.suite, "cases": cases}
    stored["edits"] = None if method.is_packed else edits()
    write_whole(folder.path / _PLAN, json.dumps(stored))


def find(name: str | None, given: Plan | None) -> RunFolder:
    """The named run, or else the latest unfinished one. If cases are given, it is one of those very cases."""
    if name is not None:
        return RunFolder.find(name)
    for folder in RunFolder.all():
        try:
            run = folder.load_run()
        except InputError:
            continue
        if run.pending and not run.parts and (given is None or _names(run) == {case.name for case in given.cases}):
            return folder
    which = "" if given is None else " of these cases"
    raise InputError(f"--resume: there is no unfinished run{which} in {runs_folder()}. Leave it out to start a new one")


def load(folder: RunFolder, run: Run, given: Plan | None, asked: Method) -> tuple[Plan, Method]:
    """Of the method that is `asked` for now, only a cluster's new address and certificate count."""
    try:
        stored = json.loads((folder.path / _PLAN).read_bytes())
        method, has_secrets = Method(**stored["method"]), any(case["has_secrets"] for case in stored["cases"])
        cases = [
            Case(
                case["settings"],
                Path(case["folder"]),
                case["known_failure"] and KnownFailure(**case["known_failure"]),
                frozenset(case["implied"]),
            )
            for case in stored["cases"]
        ]
        plan = Plan(cases, stored["pass_env"], stored["suite"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder.path / _PLAN}: cannot be read ({error}). Start a new run") from None
    if given is not None and _names(run) != {case.name for case in given.cases}:
        raise InputError(f"--resume: run {run.id} has other cases than these. Give its own, or none")
    if given is None and has_secrets:
        raise InputError(f"--resume: run {run.id} has secret settings, which are not stored. Repeat its whole command")
    if method.is_packed != asked.is_packed:
        raise InputError(
            f"--resume: run {run.id} is {'' if method.is_packed else 'not '}of a pack. Repeat its whole command"
        )
    if not method.is_packed and run.source.commit == source().commit and _was_edited(run, stored.get("edits")):
        raise InputError(
            f"--resume: tracked files have changed since run {run.id} began. Undo or stash that, or start a new run"
        )
    if asked.cluster and not method.cluster:
        raise InputError(f"--resume: run {run.id} began on this machine. Leave --cluster out, or start a new run")
    threads = {case.name: case.settings.get("threads") for case in plan.cases}  # whose default depends on the slots
    for case in given.cases if given else ():
        case.settings.update({"threads": count} if (count := threads[case.name]) else {})
    return given or plan, replace(method, cluster=asked.cluster, tls=asked.tls) if asked.cluster else method


def refuse_if_unlike(run: Run, machine: Machine | None, now: Source) -> None:
    """One record has one commit and, outside a cluster, one machine."""
    hardware = ("cpu", "architecture", "usable_cores", "gpus")
    if changed := [key for key in hardware if machine and getattr(run.machine, key) != getattr(machine, key)]:
        raise InputError(f"--resume: run {run.id} began on a machine that differs in {changed[0]}. Start a new run")
    if run.source.commit != now.commit:
        began = f"at commit {run.source.commit}" if run.source.commit else "with no commit"
        raise InputError(f"--resume: run {run.id} began {began}. Go back to that, or start a new run")


def _was_edited(run: Run, before: str | None) -> bool:
    """A plan may lack the digest, and then only the record's flag tells."""
    return edits() != before if before is not None else source().dirty != run.source.dirty


def _names(run: Run) -> set[str]:
    return {*run.pending, *(result.case for result in run.results)}
