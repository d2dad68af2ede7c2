"""Expands a matrix into drafts of cases. Include and exclude work as they do in GitHub Actions."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from jitlap.errors import InputError
from jitlap.record.case import KnownFailure, Settings, spell
from jitlap.suite.draft import Axes, Match, Problems, UnresolvedCase, WrittenValue
from jitlap.worker.errors import suggest

MOST_CASES = 20_000


@dataclass(frozen=True)
class Matrix:
    axes: Axes
    place: str
    include: list[Match] = field(default_factory=list)
    exclude: list[Match] = field(default_factory=list)
    known_failure: KnownFailure | None = None


def product(axes: Axes, place: str) -> list[dict[str, WrittenValue]]:
    """Every combination. The workload changes slowest, so that the cases that share a bundle run together."""
    refuse_too_many(math.prod(map(len, axes.values())), place)
    keys = sorted(axes, key=_pace)
    return [dict(zip(keys, values, strict=True)) for values in itertools.product(*(axes[key] for key in keys))]


def refuse_too_many(count: int, place: str) -> None:
    if count > MOST_CASES:
        raise InputError(f"{place}: makes more than the limit of {MOST_CASES:,} cases. Remove an axis, or split it")


def expand(
    matrix: Matrix, defaults: Axes, settings_of: Callable[[dict[str, WrittenValue]], Settings], problems: Problems
) -> list[UnresolvedCase]:
    """`settings_of` fills in the built-in defaults, so that a match can name a value that was never written."""
    has_own_cases = bool(matrix.axes) or not matrix.include
    rows = product(defaults | matrix.axes, matrix.place) if has_own_cases else []
    everything = [settings_of(row) for row in rows] if matrix.exclude else []
    for match in matrix.exclude:
        report_unmatched(match, everything, "exclude", problems)
    if excludes := [match for match in matrix.exclude if match.axes]:
        rows = [row for row, full in zip(rows, everything, strict=True) if not any(m.holds(full) for m in excludes)]

    drafts = [UnresolvedCase(row, matrix.place, matrix.known_failure) for row in rows]
    original = list(drafts)
    for match in matrix.include:
        # The axes that an item names pick cases, and its other settings are added to those cases.
        for picks in product({key: match.axes[key] for key in match.axes if key in matrix.axes}, match.place):
            extra = {key: entries for key, entries in match.axes.items() if key not in picks}
            picked = [
                draft
                for draft in original
                if all(spell(draft.entries[key].value) == spell(entry.value) for key, entry in picks.items())
            ]
            for key, entries in extra.items():
                if picked and len(entries) > 1:
                    problems.add(match.place, f"{key} is a list, but include adds one value to a case. Make it an axis")
            for draft in picked:
                draft.entries |= {key: entries[0] for key, entries in extra.items()}
            if not picked:
                added = product(defaults | extra | {key: [entry] for key, entry in picks.items()}, match.place)
                drafts += [UnresolvedCase(row, match.place, matrix.known_failure) for row in added]
                refuse_too_many(len(drafts), match.place)
    return drafts


def report_unmatched(match: Match, cases: list[Settings], what: str, problems: Problems) -> None:
    """A match that picks nothing is a misspelling or a leftover."""
    if not match.valid:
        return
    reported = False
    for key, entries in match.axes.items():
        present = dict.fromkeys(spell(settings[key]) for settings in cases if key in settings)
        for entry in entries:
            if spell(entry.value) not in present:
                keys = dict.fromkeys(name for settings in cases for name in settings)
                advice = (
                    suggest(spell(entry.value), present) if present else f"No case sets {key}. {suggest(key, keys)}"
                )
                problems.add_value(key, entry, f"so this {what} matches no case. {advice}")
                reported = True
    if not reported and not any(match.holds(settings) for settings in cases):
        problems.add(match.place, f"this {what} matches no case: none has {match}. Correct it, or remove it")


def _pace(key: str) -> int:
    return 0 if key == "workload" else 1 if key.startswith("param.") else 2 if key == "precision" else 3
