"""Gives each chosen case a base side and a head side."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from jitlap.record.case import WORKING_TREE, Case, Value, is_variant, spell
from jitlap.record.job import Part
from jitlap.record.rows import MAIN_SETTINGS
from jitlap.suite import flags, parts
from jitlap.suite.draft import Problems, UnresolvedCase, WrittenValue
from jitlap.suite.plan import Choice, Planner
from jitlap.vcs import source

Side = Mapping[str, Value]


@dataclass(frozen=True)
class CasePair:
    name: str
    base: Case
    head: Case
    arguments: list[str]  # those that choose this case again, without its sides
    key: str  # its name without them


@dataclass(frozen=True)
class PairedPlan:
    cases: list[CasePair]
    pass_env: list[str]
    suite: str | None
    as_given: list[str]


def make(choice: Choice, threads: int, base: Side, head: Side, flag_names: tuple[str, str]) -> PairedPlan:
    """Raises an InputError with every mistake found."""
    planner = Planner(choice, threads)
    sides = [_entries(side, flag, planner.problems) for side, flag in zip((base, head), flag_names, strict=True)]
    pairs: dict[str, CasePair] = {}
    named: dict[str, Case] = {}
    for draft in planner.drafts(later=sides[0].keys() & sides[1].keys()):
        first, second = (planner.case(replace(draft, entries=draft.entries | side)) for side in sides)
        if first is None or second is None:
            continue
        both = _both(first, second, draft, sides)
        planner.add(named, both, draft.place)
        if choice.suite is None:
            arguments = flags.arguments({key: [entry] for key, entry in draft.entries.items()}, picks=True)
        else:
            arguments = [*planner.arguments(), "-k", f"^{both.name}$"]
        arguments = planner.scrubbed(arguments) + flags.passed(choice.pass_env)
        if "git" in first.settings | second.settings:
            first, second = (replace(c, settings={"git": WORKING_TREE} | c.settings) for c in (first, second))
        pairs.setdefault(both.name, CasePair(both.name, first, second, arguments, planner.name(draft)))
    chosen = [pairs[name] for name in planner.finish(pairs)]
    return PairedPlan(chosen, planner.pass_env, planner.suite.name, planner.as_given())


def part_of(plan: PairedPlan, text: str | None) -> tuple[PairedPlan, Part | None]:
    if (share := parts.part(text, {pair.name: pair.head for pair in plan.cases})) is None:
        return plan, None
    return replace(plan, cases=[pair for pair in plan.cases if pair.name in share]), share


def of_pull_request(base: Side | None, head: Side | None) -> Side:
    """The base side. With no side given, a CI job compares its pull request with what that builds on."""
    return base or ({"git": source.MERGE_BASE} if not head and source.pull_request() else {})


def arguments(base: Side, head: Side) -> list[str]:
    """The flags that give these sides again, with each ref as the commit that it is now."""
    words = []
    for flag, side in (("--base", base), ("--head", head)):
        for key, value in Case(dict(side)).public_settings.items():
            is_ref = key == "git" and value != WORKING_TREE
            words += [flag, f"{key}={source.commit(spell(value))[:12] if is_ref else spell(value)}"]
    return words


def _entries(side: Side, flag: str, problems: Problems) -> dict[str, WrittenValue]:
    axes = flags.axes(side, flag, problems)
    for key, entries in axes.items():
        if len(entries) > 1:
            problems.add(flag, f"{key} is a list, but a side has one value. Make it an axis with --set")
    return {key: entries[0] for key, entries in axes.items()}


def _both(base: Case, head: Case, draft: UnresolvedCase, sides: list[dict[str, WrittenValue]]) -> Case:
    """A case that only serves to name the two. What differs in the same way in every case is left out of the name."""
    settings = {}
    implied = set(base.implied & head.implied)
    for key in base.settings | head.settings:
        before, after = (spell(case.public_settings.get(key, "default")) for case in (base, head))
        if before == after:
            settings[key] = head.settings[key] if key in head.settings else base.settings[key]
            continue
        settings[key] = f"{before}→{after}"
        from_sides_alone = key not in draft.entries or all(key in side for side in sides)
        if from_sides_alone and is_variant(key) and key not in MAIN_SETTINGS:
            implied.add(key)
    return Case(settings, implied=frozenset(implied))
