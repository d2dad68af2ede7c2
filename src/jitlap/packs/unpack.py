"""Opens a pack, checks that it suits this machine, and chooses among its cases."""

import contextlib
import os
import platform
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from jitlap.bundle.cache import Cache
from jitlap.children.packed import Packed
from jitlap.errors import InputError
from jitlap.host import machine
from jitlap.host.gpus import KINDS, gpus
from jitlap.packs.pack import STORED, stored_name
from jitlap.record.case import Case, KnownFailure, has_keyword
from jitlap.record.machine import Source
from jitlap.record.pack import Contents, PackedCase
from jitlap.store import packs, storage
from jitlap.store.artifacts.location import Location
from jitlap.suite import flags, matrix, registry
from jitlap.suite.draft import Problems
from jitlap.suite.plan import Choice, Plan
from jitlap.suite.settings import RUN_SETTINGS
from jitlap.worker.bundle import Bundle
from jitlap.worker.errors import suggest


class OpenedPack(NamedTuple):
    plan: Plan
    packed: dict[str, Packed]
    source: Source


def is_pack(suite: str | os.PathLike[str] | None) -> bool:
    return suite is not None and (os.fspath(suite).startswith(STORED) or packs.is_pack(suite))


def unpack(
    choice: Choice, threads: int, cache: Cache, place: Location | None, holds: contextlib.ExitStack
) -> OpenedPack:
    """Afresh for each run, so that all of it is checked and no earlier command has changed it."""
    called, home = str(choice.suite), cache.start_partial(holds).resolve()
    path = (
        _fetched(called.removeprefix(STORED), place, cache.start_partial(holds))
        if called.startswith(STORED)
        else Path(called)
    )
    contents = packs.unpack(path, home, called)
    for name in {entry.bundle for entry in contents.cases if entry.bundle}:
        _anchor(Bundle.read(home / name), home)
    chosen = {case.name: (case, entry) for case, entry in _cases(contents, choice, threads, home)}
    if not chosen:
        raise InputError(f"{called}: has no case that these flags pick. Names look like {contents.cases[0].case!r}")
    if problems := dict.fromkeys(problem for pair in chosen.values() for problem in _mismatches(contents, *pair)):
        raise InputError(*(f"{called}: {problem}" for problem in problems))
    for case, _ in chosen.values():
        case.folder.mkdir(parents=True, exist_ok=True)
    cases, pass_env = [case for case, _ in chosen.values()], [*contents.pass_env, *choice.pass_env]
    given = flags.arguments(flags.axes(choice.settings, "--set", Problems()))
    picks = [
        word
        for flag, names in (("-w", choice.workloads), ("-b", choice.backends), ("-k", choice.keywords))
        for name in names
        for word in (flag, name)
    ]
    plan = Plan(cases, pass_env, contents.suite, [*contents.arguments, *given], [called, *given, *picks])
    packed = {name: Packed(home, entry, contents.machine) for name, (_, entry) in chosen.items()}
    return OpenedPack(plan, packed, contents.source)


def _fetched(name: str, place: Location | None, folder: Path) -> Path:
    if not (artifact_store := storage.open_artifacts(place)):
        raise InputError(f"{STORED}{name} is in an artifact store. Give --artifacts, or set JITLAP_ARTIFACTS")
    if not (manifest := artifact_store.manifest(stored_name(name))) or not manifest.files:
        known = [stored.partition("/")[2] for stored in artifact_store.names("packs")]
        raise InputError(
            f"{place} has no pack {name!r}. {suggest(name, known) if known else '`jitlap pack` stores one'}"
        )
    artifact_store.fetch(manifest.files, folder)
    return folder / next(iter(manifest.files))


def _anchor(bundle: Bundle, home: Path) -> None:
    def whole(text: str) -> str:
        return str(home / text) if text.startswith(("files/", "trees/")) and (home / text).exists() else text

    recipe = bundle.recipe
    replace(
        bundle, recipe=replace(recipe, file=recipe.file and whole(recipe.file), args=list(map(whole, recipe.args)))
    ).write()


def _cases(contents: Contents, choice: Choice, threads: int, home: Path) -> Iterator[tuple[Case, PackedCase]]:
    problems = Problems()
    axes = flags.axes(choice.settings, "--set", problems)
    for key in (key for key in axes if key not in RUN_SETTINGS and not key.startswith("env.")):
        problems.add(
            "--set", f"{key} was fixed when the pack was made. Here you can set {', '.join(RUN_SETTINGS)} and env"
        )
    if choice.size:
        problems.add("--size", "the size was fixed when the pack was made. Leave it out")
    problems.raise_any()
    for entry in contents.cases:
        picks = (("workload", choice.workloads), ("backend", choice.backends))
        is_picked = all(not own or entry.settings[key] in own for key, own in picks)
        for row in matrix.product(axes, "--set") if is_picked else ():
            settings = entry.settings | ({"threads": threads} if "threads" in entry.implied else {})
            settings |= {key: given.value for key, given in row.items()}
            if os.sep in str(settings.get("python")) and "python" in row:
                settings["python"] = os.path.abspath(str(settings["python"]))
            known = KnownFailure(*entry.known_failure) if entry.known_failure else None
            case = Case(settings, home / entry.folder, known, frozenset(entry.implied) - set(row))
            if not choice.keywords or has_keyword(case.name, choice.keywords):
                yield case, entry


def _mismatches(contents: Contents, case: Case, entry: PackedCase) -> Iterator[str]:
    built = f"{contents.system} on {contents.machine.architecture}"
    here = f"{platform.system()} on {platform.machine()}"
    is_for_cpu, kind, target = entry.cpu_features is not None, case.device_kind, str(case.settings.get("target"))
    if built != here and (is_for_cpu or "build_outputs" in case.settings):
        yield f"was built for {built}, and this is {here}. Pack it on a machine like this one"
    elif lacking := sorted(set(entry.cpu_features or ()) - set(machine.cpu_features())):
        option = registry.declared(str(case.settings["backend"])).cpu_option
        advice = f". Pack it with opt.{option} set to a CPU that both have, such as x86-64-v3" if option else ""
        yield f"was compiled for a CPU with {', '.join(lacking[:5])}, which this one lacks{advice}"
    if entry.program and kind and (kind == "cpu") != is_for_cpu:
        yield f"{entry.case} was compiled for {'the CPU' if is_for_cpu else target}, not for {kind}. Pack it for that"
    chips = (
        [gpu.architecture for gpu in gpus() if KINDS.get(gpu.vendor) == kind and gpu.architecture]
        if entry.program and kind in ("cuda", "rocm")
        else []
    )
    if chips and re.fullmatch(r"gfx\w+|sm_\d+", target) and not any(_runs_on(target, chip) for chip in chips):
        yield f"was compiled for {target}, and this machine has {chips[0]}. Pack it with that target"


def _runs_on(target: str, chip: str) -> bool:
    """NVIDIA's driver compiles code for any later chip."""
    return target == chip or (target[:3] == chip[:3] == "sm_" and int(target[3:]) <= int(chip[3:]))
