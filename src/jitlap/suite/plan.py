"""Chooses the cases of a run from a suite file and flags."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jitlap.record.case import Case, spell
from jitlap.suite import file, flags, matrix
from jitlap.suite.draft import Axes, Draft, Problems
from jitlap.suite.resolve import Resolver
from jitlap.text.errors import InputError


@dataclass(frozen=True)
class Plan:
    cases: list[Case]
    pass_env: list[str]
    suite: str | None = None


@dataclass(frozen=True)
class Choice:
    """With a suite, `workloads` and `backends` pick among its cases, and `settings` replace its own."""

    suite: Path | None
    workloads: Sequence[str]
    backends: Sequence[str]
    settings: flags.Given
    keywords: Sequence[str] = ()
    pass_env: Sequence[str] = ()


def make(choice: Choice, threads: int) -> Plan:
    """`threads` is the default count. Raises an InputError with every mistake found."""
    problems = Problems()
    resolver = Resolver(threads, problems)
    picks = flags.axes({"workload": choice.workloads}, "-w", problems)
    picks |= flags.axes({"backend": choice.backends}, "-b", problems)
    overrides = flags.axes(choice.settings, "--set", problems)
    for name in choice.pass_env:
        file.check_variable(name, "--pass-env", problems)

    if choice.suite is None:
        axes = {key: picks.get(key, []) + overrides.get(key, []) for key in picks | overrides}
        if "workload" not in axes:
            raise InputError(*problems.found, "no workload is chosen. Give a suite file or -w, as in: -w resnet50")
        suite, drafts = file.Suite(), [Draft(row, "-w") for row in matrix.product(axes, "--set")]
    else:
        suite = file.read(choice.suite, problems)
        drafts = _suite_drafts(suite, picks, overrides, resolver, problems)

    cases: dict[str, Case] = {}
    for draft in drafts:
        if case := resolver.case(draft):
            known = next((known for match, known in suite.known_failures if match.holds(case.settings)), None)
            _add(cases, replace(case, known_failure=case.known_failure or known), draft.place, problems)
    resolver.finish()
    problems.raise_any()
    if not cases:
        raise InputError(f"{choice.suite}: leaves no case to run. Exclude fewer, or pick others")
    chosen = [case for name, case in cases.items() if not choice.keywords or any(k in name for k in choice.keywords)]
    if not chosen:
        wanted = " or ".join(map(repr, choice.keywords))
        raise InputError(f"-k: no case has {wanted} in its name. Names look like {next(iter(cases))!r}")
    return Plan(chosen, [*suite.pass_env, *choice.pass_env], suite.name)


def _suite_drafts(
    suite: file.Suite, picks: Axes, overrides: Axes, resolver: Resolver, problems: Problems
) -> list[Draft]:
    # The flags also stand in as defaults, for a suite that leaves the workload or the backend open.
    defaults = {key: overrides[key] for key in overrides if key == "workload"} | picks | suite.defaults
    drafts: list[Draft] = []
    for one in suite.matrices:
        drafts += matrix.expand(one, defaults, resolver.settings, problems)
        matrix.refuse_too_many(len(drafts), one.place)
    # The whole file is checked, whichever of its cases the flags pick.
    for draft in drafts:
        resolver.case(draft)
    everything = [resolver.settings(draft.entries) for draft in drafts] if suite.known_failures else []
    for match, _ in suite.known_failures:
        # A flag may be what supplies the value that it names.
        if not any(key in overrides or defaults.get(key, []) is picks.get(key) for key in match.axes):
            matrix.report_unmatched(match, everything, "known failure", problems)

    for key, entries in picks.items():
        present = dict.fromkeys(spell(draft.entries[key].value) for draft in drafts if key in draft.entries)
        for entry in entries:
            if entry.value not in present:
                advice = f"It has {', '.join(present)}. To run its cases with another, use --set {key}=..."
                problems.add_value(key, entry, f"which is not in the suite. {advice}")
        wanted = {entry.value for entry in entries}
        drafts = [draft for draft in drafts if key in draft.entries and draft.entries[key].value in wanted]
    rows = matrix.product(overrides, "--set")
    matrix.refuse_too_many(len(drafts) * len(rows), "--set")
    return [replace(draft, entries=draft.entries | row) for draft in drafts for row in rows]


def _add(cases: dict[str, Case], case: Case, place: str, problems: Problems) -> None:
    """A case that comes up twice runs once."""
    earlier = cases.setdefault(case.name, case)
    keys = earlier.settings | case.settings
    if differing := [key for key in keys if spell(earlier.settings.get(key, "")) != spell(case.settings.get(key, ""))]:
        problems.add(
            place,
            f"two cases are named {case.name!r} and differ only in {', '.join(differing)}. Keep one. "
            "To change a setting for some cases of a matrix, use `include`",
        )
    elif case.known_failure and not earlier.known_failure:
        cases[case.name] = case
