"""The cases of a job, with their sides, as a run's folder keeps them."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from jitlap.children.packed import Packed
from jitlap.record.case import WORKING_TREE, Carried, Case, KnownFailure, Settings, concealed
from jitlap.record.job import Part
from jitlap.record.machine import Source
from jitlap.store.run_folder import shown
from jitlap.suite import parts, plan, sides
from jitlap.suite.plan import Choice
from jitlap.suite.sides import Side
from jitlap.vcs import git, source


@dataclass(frozen=True)
class PlannedCase:
    """`sides` is the case alone, or its base and its head. `arguments` choose it again, and `key` has no side in it."""

    name: str
    sides: Sequence[Case]
    arguments: Sequence[str] = ()
    key: str = ""


@dataclass(frozen=True)
class JobPlan:
    cases: Sequence[PlannedCase]
    pass_env: Sequence[str]
    suite: str | None
    as_given: Sequence[str] = ()  # the arguments that choose these cases again
    at_any_commit: Sequence[str] = ()  # the same without `git` and -k
    sides: Sequence[Settings] = ()  # what was given for the base and the head, without secrets
    side_arguments: Sequence[str] = ()
    commits: Mapping[str, str] = field(default_factory=dict)  # what each ref meant when the job began
    packed: Mapping[str, Packed] = field(default_factory=dict)
    source: Source | None = None  # of a pack

    @classmethod
    def of(cls, chosen: plan.Plan) -> Self:
        cases = [PlannedCase(case.name, [case]) for case in chosen.cases]
        return cls(cases, chosen.pass_env, chosen.suite, chosen.as_given, chosen.arguments)

    @classmethod
    def paired(
        cls, choice: Choice, threads: int, base: Side, head: Side, flags: tuple[str, str] = ("--base", "--head")
    ) -> Self:
        chosen = sides.make(choice, threads, base, head, flags)
        return cls(
            [PlannedCase(pair.name, [pair.base, pair.head], pair.arguments, pair.key) for pair in chosen.cases],
            chosen.pass_env,
            chosen.suite,
            chosen.as_given,
            sides=[concealed(base), concealed(head)],
            side_arguments=sides.arguments(base, head),
        )

    @property
    def names(self) -> list[str]:
        return [case.name for case in self.cases]

    @property
    def all_sides(self) -> list[Case]:
        return [side for case in self.cases for side in case.sides]

    def part(self, text: str | None) -> tuple[Self, Part | None]:
        if (share := parts.part(text, {case.name: case.sides[-1] for case in self.cases})) is None:
            return self, None
        return replace(self, cases=[case for case in self.cases if case.name in share]), share

    def pinned(self) -> Self:
        """With each ref held at its commit, so that a branch which moves cannot put two commits into one record."""
        commits = dict(self.commits)
        refs = {str(case.settings["git"]) for case in self.all_sides if "git" in case.settings and not self.packed}
        for ref in refs - {WORKING_TREE, *commits}:
            with contextlib.suppress(ValueError):  # which the case's own result will tell
                commits[ref] = source.commit(ref)
        if not commits:
            return self
        top = git.top()

        def pin(case: Case) -> Case:
            commit = commits.get(str(case.settings.get("git")))
            return replace(case, carried=Carried(top, commit, str(top))) if commit else case

        cases = [replace(case, sides=list(map(pin, case.sides))) for case in self.cases]
        return replace(self, cases=cases, commits=commits)

    def dump(self) -> dict[str, Any]:
        """With no secret."""
        cases = [
            vars(case) | {"sides": list(map(_dumped, case.sides))} if self.sides else _dumped(case.sides[0])
            for case in self.cases
        ]
        kept = ("pass_env", "suite", "sides", "side_arguments", "commits")
        return {"cases": cases} | {name: getattr(self, name) for name in kept}

    @classmethod
    def load(cls, stored: dict[str, Any]) -> Self:
        cases = [
            PlannedCase(**case | {"sides": list(map(_loaded, case["sides"]))})
            if "sides" in case
            else PlannedCase((only := _loaded(case)).name, [only])
            for case in stored["cases"]
        ]
        later = {name: stored[name] for name in ("sides", "side_arguments", "commits") if name in stored}
        return cls(cases, stored["pass_env"], stored["suite"], **later)


def has_secrets(stored: dict[str, Any]) -> bool:
    return any(side["has_secrets"] for case in stored["cases"] for side in case.get("sides", [case]))


def _dumped(case: Case) -> dict[str, Any]:
    return {
        "settings": case.public_settings,
        "has_secrets": case.public_settings != case.settings,
        "folder": shown(case.folder),
        "known_failure": case.known_failure and asdict(case.known_failure),
        "implied": sorted(case.implied),
    }


def _loaded(stored: dict[str, Any]) -> Case:
    known = stored["known_failure"] and KnownFailure(**stored["known_failure"])
    return Case(stored["settings"], Path(stored["folder"]).absolute(), known, frozenset(stored["implied"]))
