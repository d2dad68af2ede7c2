"""Chooses the cases of a run from a suite file and flags."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from jitlap.errors import InputError
from jitlap.record.case import Case, has_keyword, spell
from jitlap.record.secrets import long_secrets, scrub
from jitlap.suite import commands, file, flags, matrix
from jitlap.suite.draft import Axes, Problems, UnresolvedCase
from jitlap.suite.resolve import Resolver


@dataclass(frozen=True)
class Plan:
    cases: list[Case]
    pass_env: list[str]
    suite: str | None = None
    arguments: list[str] = field(default_factory=list)  # those that choose these cases again, at any commit
    as_given: list[str] = field(default_factory=list)  # with `git` and -k too


@dataclass(frozen=True)
class Choice:
    """With a suite, `workloads` and `backends` pick among its cases, and `settings` replace its own."""

    suite: Path | None
    workloads: Sequence[str]
    backends: Sequence[str]
    settings: flags.Given
    keywords: Sequence[str] = ()
    pass_env: Sequence[str] = ()
    size: str | None = None


def make(choice: Choice, threads: int) -> Plan:
    """`threads` is the default count. Raises an InputError with every mistake found."""
    planner = Planner(choice, threads)
    cases: dict[str, Case] = {}
    for draft in planner.drafts():
        if case := planner.case(draft):
            planner.add(cases, case, draft.place)
    chosen = [cases[name] for name in planner.finish(cases)]
    arguments = [*planner.arguments(without="git"), *flags.passed(choice.pass_env)]
    return Plan(chosen, planner.pass_env, planner.suite.name, arguments, planner.as_given())


class Planner:
    def __init__(self, choice: Choice, threads: int) -> None:
        self._choice, self.problems = choice, Problems()
        self._resolver, self._secrets = Resolver(threads, self.problems), set[str]()
        self.picks = flags.axes({"workload": choice.workloads}, "-w", self.problems)
        self.picks |= flags.axes({"backend": choice.backends}, "-b", self.problems)
        self.overrides = flags.axes(choice.settings, "--set", self.problems)
        for name in choice.pass_env:
            file.check_variable(name, "--pass-env", self.problems)
        if choice.suite is None and choice.size is not None:
            raise InputError("--size chooses among a suite's sizes. Give a suite file, or use --set param.size=...")
        self.suite = file.Suite() if choice.suite is None else file.read(choice.suite, choice.size, self.problems)
        self.pass_env = [*self.suite.pass_env, *choice.pass_env]

    def drafts(self, later: Collection[str] = ()) -> list[UnresolvedCase]:
        """`later` are the settings that the caller will add."""
        picks, overrides = self.picks, self.overrides
        if self._choice.suite is not None:
            return _suite_drafts(self.suite, picks, overrides, self._resolver, self.problems)
        axes = {key: picks.get(key, []) + overrides.get(key, []) for key in picks | overrides}
        if not {"workload", "command"} & {*axes, *later}:
            advice = "Give a suite file, --command, or -w, as in: -w resnet50"
            raise InputError(*self.problems.lines, f"no workload is chosen. {advice}")
        return [UnresolvedCase(row, "--command" if "command" in row else "-w") for row in matrix.product(axes, "--set")]

    def arguments(self, without: str | None = None) -> list[str]:
        suite, size = self._choice.suite, self._choice.size
        overrides = {key: entries for key, entries in self.overrides.items() if key != without}
        given = self.scrubbed([*flags.arguments(self.picks, picks=True), *flags.arguments(overrides)])
        return ([] if suite is None else [str(suite)]) + given + (["--size", size] if size else [])

    def scrubbed(self, words: list[str]) -> list[str]:
        """A param may be a secret only by where a case's command puts it."""
        return [scrub(word, self._secrets) for word in words]

    def as_given(self) -> list[str]:
        kept = [word for keyword in self._choice.keywords for word in ("-k", keyword)]
        return [*self.arguments(), *kept, *flags.passed(self._choice.pass_env)]

    def case(self, draft: UnresolvedCase) -> Case | None:
        if (case := self._resolver.case(draft)) is None:
            return None
        self._secrets |= long_secrets(case.settings)
        known = next((known for match, known in self.suite.known_failures if match.holds(case.settings)), None)
        return replace(case, known_failure=case.known_failure or known)

    def name(self, draft: UnresolvedCase) -> str:
        """Also of a draft that is no whole case yet."""
        return Case(self._resolver.settings(draft.entries), implied=frozenset({"threads"} - set(draft.entries))).name

    def add(self, cases: dict[str, Case], case: Case, place: str) -> None:
        """A case that comes up twice runs once."""
        earlier = cases.setdefault(case.name, case)
        keys = earlier.settings | case.settings
        if differing := [
            key for key in keys if spell(earlier.settings.get(key, "")) != spell(case.settings.get(key, ""))
        ]:
            advice = "To change a setting for some cases of a matrix, use `include`"
            self.problems.add(
                place,
                f"two cases are named {case.name!r} and differ only in {', '.join(differing)}. Keep one. "
                + ("Or give each a `name` of its own" if "command" in keys else advice),
            )
        elif case.known_failure and not earlier.known_failure:
            cases[case.name] = case

    def finish(self, names: Collection[str]) -> list[str]:
        """Raises every mistake found, or else gives the names that `-k` keeps."""
        self._resolver.finish()
        self.problems.raise_any()
        keywords = self._choice.keywords
        if not names:
            raise InputError(f"{self._choice.suite}: leaves no case to run. Exclude fewer, or pick others")
        if not (chosen := [name for name in names if not keywords or has_keyword(name, keywords)]):
            wanted = " or ".join(map(repr, keywords))
            raise InputError(f"-k: no case has {wanted} in its name. Names look like {next(iter(names))!r}")
        return chosen


def _suite_drafts(
    suite: file.Suite, picks: Axes, overrides: Axes, resolver: Resolver, problems: Problems
) -> list[UnresolvedCase]:
    # The flags also stand in as defaults, for a suite that leaves the workload or the backend open.
    defaults = {key: overrides[key] for key in overrides if key == "workload"} | picks | suite.defaults
    drafts: list[UnresolvedCase] = []
    for block in suite.matrices:
        drafts += matrix.expand(block, defaults, resolver.settings, problems)
        matrix.refuse_too_many(len(drafts), block.place)
    # The whole file is checked, whichever of its cases the flags pick.
    for draft in drafts:
        resolver.case(draft)
    everything = [resolver.settings(draft.entries) for draft in drafts] if suite.known_failures else []
    for match, _ in suite.known_failures:
        # A flag may be what supplies the value that it names.
        if not any(key in overrides or defaults.get(key, []) is picks.get(key) for key in match.axes):
            matrix.report_unmatched(match, everything, "known failure", problems)

    drafts = [_unlabelled(draft, picks) if "command" in draft.entries else draft for draft in drafts]
    for key, entries in picks.items():
        values = [spell(resolver.settings(draft.entries)[key]) for draft in drafts]
        present = dict.fromkeys(values)
        for entry in entries:
            if entry.value not in present:
                advice = f"It has {', '.join(present)}. To run its cases with another, use --set {key}=..."
                problems.add_value(key, entry, f"which is not in the suite. {advice}")
        wanted = {entry.value for entry in entries}
        drafts = [draft for draft, value in zip(drafts, values, strict=True) if value in wanted]
    rows = matrix.product(overrides, "--set")
    matrix.refuse_too_many(len(drafts) * len(rows), "--set")
    return [replace(draft, entries=draft.entries | row) for draft in drafts for row in rows]


def _unlabelled(draft: UnresolvedCase, picks: Axes) -> UnresolvedCase:
    """Without the picks that its command has no placeholder for, or its results would pass for that backend's."""
    used = commands.check(draft.entries, Problems())
    kept = {key: entry for key, entry in draft.entries.items() if key in used or entry not in picks.get(key, [])}
    return replace(draft, entries=kept)
