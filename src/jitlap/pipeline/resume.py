"""Keeps how a job began in its folder, and finds the job to go on with."""

import contextlib
import json
import os
from dataclasses import asdict, fields, replace
from typing import Any

from jitlap.errors import InputError
from jitlap.host.machine import machine
from jitlap.pipeline.job import Job, R
from jitlap.pipeline.plan import JobPlan, has_secrets
from jitlap.pipeline.request import JobRequest
from jitlap.record.job import JobRecord
from jitlap.record.secrets import HIDDEN
from jitlap.store.run_folder import PLAN, RunFolder, runs_folder
from jitlap.vcs.source import edits, source

_WHERE = ("max_memory", "slots", "cluster", "tls")
_STORAGE = ("db", "artifacts")
_HARDWARE = ("cpu", "architecture", "usable_cores", "gpus")


def dump(job: Job[R], request: JobRequest, plan: JobPlan) -> str:
    method = asdict(job) | {name: getattr(request, name) for name in _WHERE} | {"is_packed": bool(plan.packed)}
    method["tls"] = request.lab.cluster and request.lab.cluster.tls
    for name in _STORAGE:
        place = os.fspath(getattr(request, name) or "")
        method[name] = HIDDEN if set(place) & set("@?=") else place or None  # those mark a login, however it is typed
    return json.dumps(plan.dump() | {"method": method, "edits": None if plan.packed else edits()})


def find(kind: str, name: bool | str, given: JobPlan | None) -> RunFolder:
    """The named run, or else the latest unfinished one of this kind. If cases are given, it has those very cases."""
    if isinstance(name, str):
        if (record := (folder := RunFolder.find(name)).load()).kind != kind:
            raise InputError(f"--resume: {record.id} is a record of `jitlap {record.kind}`. Run: {record.resume}")
        return folder
    for folder in RunFolder.all():
        with contextlib.suppress(InputError):
            record = folder.load()
            is_open = record.kind == kind and (not record.finished or folder.work.exists())
            if is_open and (given is None or _is_alike(_read(folder)[1], given)):
                return folder
    which = "" if given is None else " of these cases"
    raise InputError(
        f"--resume: there is no unfinished {kind}{which} in {runs_folder()}. Leave it out to start a new one"
    )


def plan_of(folder: RunFolder) -> JobPlan:
    return _read(folder)[1]


def with_storage(folder: RunFolder, request: JobRequest) -> JobRequest:
    """The history and the artifact store are those that the job began with, unless others are given."""
    method = _read(folder)[0]["method"]
    places = {name: getattr(request, name) or method.get(name) for name in _STORAGE}
    if hidden := [name for name, place in places.items() if place == HIDDEN]:
        raise InputError(f"--resume: the login of run {folder.path.name}'s --{hidden[0]} is not stored. Give it again")
    return replace(request, **places)


def load(
    folder: RunFolder, record: JobRecord, job: Job[R], request: JobRequest, given: JobPlan | None
) -> tuple[Job[R], JobRequest, JobPlan]:
    """The job as it began. Of what is asked for now, only the secrets and a cluster's address count."""
    stored, plan = _read(folder)
    method = stored["method"]
    if given is not None and not _is_alike(plan, given):
        raise InputError(f"--resume: run {record.id} has other cases than these. Give its own, or none")
    if given is None and has_secrets(stored):
        raise InputError(
            f"--resume: run {record.id} has secret settings, which are not stored. Repeat its whole command"
        )
    if method.get("is_packed", False) != bool(given and given.packed):
        what = "of a pack" if method.get("is_packed") else "not of a pack"
        raise InputError(f"--resume: run {record.id} is {what}. Repeat its whole command")
    if request.cluster and not method.get("cluster"):
        raise InputError(f"--resume: run {record.id} began on this machine. Leave --cluster out, or start a new run")
    _refuse_if_changed(record, stored, given)
    if given is not None:
        planned = {case.name: case for case in given.cases}
        for case in plan.cases:  # the default number of threads depends on the slots
            for then, now in zip(case.sides, planned[case.name].sides, strict=True):
                if "threads" in then.settings:
                    now.settings["threads"] = then.settings["threads"]
        plan = replace(plan, cases=[planned[name] for name in plan.names], packed=given.packed, pass_env=given.pass_env)
    where = {name: method.get(name) for name in _WHERE}
    if request.cluster:
        where |= {"cluster": request.cluster, "tls": request.tls}
    folder.work.mkdir(exist_ok=True)
    options = {option.name: method[option.name] for option in fields(job) if option.name in method}
    return replace(job, **options), replace(request, **where), plan.pinned()


def _read(folder: RunFolder) -> tuple[dict[str, Any], JobPlan]:
    try:
        stored = json.loads((folder.path / PLAN).read_bytes())
        return stored | {"method": dict(stored["method"])}, JobPlan.load(stored)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder.path / PLAN}: cannot be read ({error}). Start a new run") from None


def _is_alike(plan: JobPlan, given: JobPlan) -> bool:
    then, now = ({case.name: len(case.sides) for case in planned.cases} for planned in (plan, given))
    return then == now and list(plan.sides) == list(given.sides)


def _refuse_if_changed(record: JobRecord, stored: dict[str, Any], given: JobPlan | None) -> None:
    """One record has one source and, outside a cluster, one machine."""
    if not stored["method"].get("cluster"):
        here = machine()
        if changed := [key for key in _HARDWARE if getattr(record.machine, key) != getattr(here, key)]:
            raise InputError(
                f"--resume: run {record.id} began on a machine that differs in {changed[0]}. Start a new run"
            )
    now = (given and given.source) or source()
    if record.source.commit != now.commit:
        began = f"at commit {record.source.commit}" if record.source.commit else "with no commit"
        raise InputError(f"--resume: run {record.id} began {began}. Go back to that, or start a new run")
    # A plan may lack the digest, and then only the record's flag tells.
    if now.dirty != record.source.dirty if (before := stored.get("edits")) is None else edits() != before:
        raise InputError(
            f"--resume: tracked files have changed since run {record.id} began. Undo or stash that, or start a new run"
        )
