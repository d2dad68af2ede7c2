"""What a record found, case by case, in the terms that Markdown, JUnit, annotations and pages share."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from jitlap.analysis.timing import speed_ups
from jitlap.record.ab import Ab, Comparison, Sides
from jitlap.record.case import spell
from jitlap.record.kernels import KernelChange
from jitlap.record.kinds import results_of
from jitlap.record.replay import Replay, Replayed
from jitlap.record.result import RAN, Result
from jitlap.record.run import Run
from jitlap.record.units import format_value
from jitlap.report import words

Outlined = Run | Ab | Replay

Level = Literal["finding", "undone", "advice", "doubt", "excused", "fine"]
"""The gravest first. The first two decide the exit status, and `advice` is a change that fails nothing."""

LEVELS: tuple[Level, ...] = get_args(Level)
CHANGED = LEVELS[:3]

_JOBS = {"run": "run", "ab": "A/B", "replay": "replay"}
_HEADINGS = {
    "run": ("latency", "vs eager", "compile", "memory"),
    "ab": ("metric", "base", "head", "change", "interval"),
    "replay": (),
}


class Row(NamedTuple):
    word: str
    figures: Sequence[str] = ()
    reason: str | None = None


@dataclass(frozen=True)
class Entry:
    """`rows` are only those that bear on its level."""

    case: str
    word: str
    level: Level
    said: str
    rows: list[Row]
    seconds: float = 0
    reproduce: str | None = None
    changes: Sequence[KernelChange] = ()
    notices: Sequence[str] = ()


@dataclass(frozen=True)
class Outline:
    record: Outlined
    status: int
    entries: list[Entry]
    context: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def job(self) -> str:
        return _JOBS[self.record.kind]

    @property
    def headings(self) -> Sequence[str]:
        return _HEADINGS[self.record.kind]

    @property
    def level(self) -> Level:
        if self.status:
            return "finding" if self.status == 1 else "undone"
        levels = {entry.level for entry in self.entries if entry.word != "faster"}
        return "advice" if "advice" in levels else "doubt" if "doubt" in levels else "fine"

    @property
    def headline(self) -> str:
        """It has none of the users' text."""
        counts = Counter(entry.word for entry in self.gravest_first)
        if len(counts) == 1 and self.level == "fine" and self.entries[0].word != "faster":
            return _all_well(self.entries[0].word, len(self.entries))
        found = ", ".join(f"{number:,} {word}" for word, number in counts.items()) or "no case"
        found = found.replace(" changed", " with changed kernels")
        if isinstance(self.record, Ab) and (
            unlike := {row.case for row in self.record.comparisons if row.outputs_differ}
        ):
            found += f"; the sides' outputs differ in {words.count(len(unlike), 'case')}"
        return f"Not done: {found}" if self.status == 3 else found

    @property
    def gravest_first(self) -> list[Entry]:
        return sorted(self.entries, key=lambda entry: LEVELS.index(entry.level))


def outline(record: Outlined, strict: bool = False) -> Outline:
    context, notes = [], list(record.notes)
    if isinstance(record, Run):
        entries = list(_of_run(record, strict))
        context += [("compilers", words.compilers(record.results))]
    else:
        for name, given in (("base", record.base), ("head", record.head)):
            if results := [case.results[name] for case in record.cases if name in case.results]:
                saved = isinstance(record, Replay) and name == "base" and record.against
                context.append((name, words.side(given, results, f"the reference {saved}" if saved else None)))
        if isinstance(record, Ab):
            by_case = record.by_case()
            entries = [_of_sides(sides, by_case.get(sides.case, []), strict) for sides in record.cases]
        else:
            entries = [_of_replayed(case, record.advisory, strict) for case in record.cases]
            notes += words.tagging(record)
    entries += [
        Entry(name, "not run", "undone", "it did not get its turn", [Row("not run")]) for name in record.pending
    ]
    context += [
        ("source", words.source(record.source) or ""),
        ("machine", "; ".join(words.machines(record.machine, results_of(record)))),
    ]
    notes += filter(None, (record.history_error, record.artifacts_error))
    return Outline(record, record.exit_status(strict), entries, [one for one in context if one[1]], notes)


def level_of(result: Result, strict: bool = False) -> Level:
    if result.is_finding(strict):
        return "finding"
    return "undone" if result.status == "unavailable" else "fine" if result.status in RAN else "excused"


def _all_well(word: str, count: int) -> str:
    if word == "same":
        return f"No change in {words.count(count, 'case')}"
    return f"{words.count(count, 'case')} {word}"


def _gravest(levels: Iterable[Level]) -> Level:
    return min(levels, key=LEVELS.index)


def _of_run(run: Run, strict: bool) -> Iterator[Entry]:
    gains = speed_ups(run.results)
    for result in run.results:
        level, values = level_of(result, strict), {name: words.value(one) for name, one in result.metrics.items()}
        word = "failed as known" if result.known_failure and result.status not in RAN else result.status
        gain = words.speed_up(gains.get(result.case))
        figures = [values.get("latency", ""), gain, values.get("compile_time", ""), values.get("peak_memory", "")]
        others = "" if "latency" in values else words.figures(result)
        again = None
        if run.arguments is not None and level in CHANGED:
            ref = ["--set", f"git={spell(result.settings['git'])}"] if "git" in result.settings else []
            again = shlex.join(["jitlap", "run", *run.arguments, *ref, "-k", f"^{result.case}$"])
        row = Row(word, figures, others if result.status in RAN and level == "fine" else result.reason)
        said, notices = row.reason or words.outcome(result), words.notices({"": result})
        yield Entry(result.case, word, level, said, [row], result.seconds or 0, again, (), notices)


def _of_sides(sides: Sides, comparisons: list[Comparison], strict: bool) -> Entry:
    word, levels = words.overall(comparisons), [level_of(one, strict) for one in sides.results.values()]
    by_verdict: dict[str, Level] = {"slower": "finding", "faster": "advice", "same": "fine"}
    by_verdict |= {"unsure": "finding" if strict else "doubt", "broken": "excused" if "excused" in levels else "undone"}
    levels += [by_verdict[word]]
    if any(row.outputs_differ for row in comparisons):
        levels.append("advice")
    if by_verdict[word] in ("fine", "advice", "doubt"):  # what only `strict` makes a finding of
        if lax := next((one for one in sides.results.values() if one.is_finding(strict)), None):
            return Entry(sides.case, lax.status, "finding", str(lax.reason), [Row(lax.status, (), lax.reason)])
        if strict and (kernels := sides.kernels) and kernels.verdict == "changed":
            row = Row("changed", (), kernels.summary)
            return Entry(sides.case, row.word, "finding", kernels.summary, [row], changes=kernels.changes)
    moved = [row for row in comparisons if row.verdict in ("slower", "faster")]
    shown = moved if word in ("slower", "faster") else [row for row in comparisons if row.primary]
    said = "; ".join(map(words.finding, shown))
    again = next((row.reproduce for row in comparisons if row.reproduce), None)
    rows = [Row(row.verdict, _compared(sides, row), words.doubt(row)) for row in shown]
    changes, notices = sides.kernels.changes if sides.kernels else [], words.notices(sides.results)
    return Entry(sides.case, word, _gravest(levels), said, rows, sides.seconds, again, changes, notices)


def _compared(sides: Sides, row: Comparison) -> list[str]:
    if row.verdict == "broken":
        return []
    found = (result.metrics.get(row.metric) for result in sides.results.values())
    values = [format_value(metric.value, metric.unit) if metric else "" for metric in found]
    interval = words.interval(row.low, row.high) if row.low and row.high else ""
    return [row.metric, *values, words.change(row.ratio) if row.ratio else "", interval]


def _of_replayed(case: Replayed, advisory: bool, strict: bool) -> Entry:
    by_verdict: dict[str, Level] = {"changed": "advice" if advisory else "finding"}
    by_verdict |= {"unsure": "finding" if strict and not advisory else "doubt"}
    by_verdict |= {"broken": "excused" if case.is_excused else "undone"}
    level = _gravest([by_verdict.get(case.verdict, "fine"), *(level_of(one, strict) for one in case.results.values())])
    said, seconds = case.summary or words.outcome(case.head), sum(one.seconds or 0 for one in case.results.values())
    row = Row(case.verdict, (), said)
    if case.verdict not in by_verdict and (bad := [one for one in case.results.values() if one.is_finding(strict)]):
        row = Row(bad[0].status, (), said := str(bad[0].reason))
    return Entry(case.case, row.word, level, said, [row], seconds, None, case.changes, words.notices(case.results))
