"""What a record found, case by case, in the terms that Markdown, JUnit, annotations and pages share."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

from jitlap.record.comparison import Account
from jitlap.record.job import JobRecord
from jitlap.record.kernels import KernelChange
from jitlap.record.result import RAN, Result
from jitlap.report import words

Level = Literal["finding", "undone", "advice", "doubt", "excused", "fine"]
"""The gravest first. The first two decide the exit status, and `advice` is a change that fails nothing."""

LEVELS: tuple[Level, ...] = get_args(Level)
CHANGED = LEVELS[:3]


class TableRow(NamedTuple):
    word: str
    figures: Sequence[str] = ()
    reason: str | None = None


@dataclass(frozen=True)
class CaseFinding:
    """`rows` are only those that bear on its level. `outcome` is the case in the record, for the job's own page."""

    case: str
    word: str
    level: Level
    said: str
    rows: list[TableRow]
    seconds: float = 0
    reproduce: str | None = None
    changes: Sequence[KernelChange] = ()
    notices: Sequence[str] = ()
    outcome: Any = None
    accounts: Sequence[Account] = ()


@dataclass(frozen=True)
class Outline:
    """A job gives the fields. `job`, `headings`, `title`, `remark` and `totals` hold none of the users' text."""

    record: JobRecord
    strict: bool
    job: str
    cases: Sequence[CaseFinding]
    headings: Sequence[str] = ()  # of the rows' figures
    measured: Sequence[tuple[str, str]] = ()  # such as the compilers, or each side
    title: str = ""  # in place of the count of each word
    remark: str = ""  # follows that count
    totals: Sequence[str] = ()
    remarks: Sequence[str] = ()  # follow the record's notes

    @cached_property
    def status(self) -> int:
        return self.record.exit_status(self.strict)

    @cached_property
    def findings(self) -> list[CaseFinding]:
        pending = (
            CaseFinding(name, "not run", "undone", "it did not get its turn", [TableRow("not run")])
            for name in self.record.pending
        )
        return [*self.cases, *pending]

    @property
    def gravest_first(self) -> list[CaseFinding]:
        return sorted(self.findings, key=lambda finding: LEVELS.index(finding.level))

    @property
    def context(self) -> list[tuple[str, str]]:
        machines = words.machines(self.record.machine, self.record.all_results())
        facts = [*self.measured, ("source", words.source(self.record.source)), ("machine", "; ".join(machines))]
        return [(name, text) for name, text in facts if text]

    @property
    def notes(self) -> list[str]:
        record = self.record
        return [*record.notes, *self.remarks, *filter(None, (record.history_error, record.artifacts_error))]

    @property
    def level(self) -> Level:
        if self.status:
            return "finding" if self.status == 1 else "undone"
        levels = {finding.level for finding in self.findings if finding.word != "faster"}
        return "advice" if "advice" in levels else "doubt" if "doubt" in levels else "fine"

    @property
    def headline(self) -> str:
        counts = Counter(finding.word for finding in self.gravest_first)
        if not self.title and len(counts) == 1 and self.level == "fine" and "faster" not in counts:
            cases = words.count(counts.total(), "case")
            return f"No change in {cases}" if "same" in counts else f"{cases} {self.findings[0].word}"
        names = {"changed": "with changed kernels"}
        tally = ", ".join(f"{number:,} {names.get(word, word)}" for word, number in counts.items()) or "no case"
        headline = "; ".join(filter(None, [self.title or tally, self.remark]))
        return f"Not done: {headline}" if self.status == 3 else headline


def level_of(result: Result, strict: bool = False) -> Level:
    if result.is_finding(strict):
        return "finding"
    return "undone" if result.status == "unavailable" else "fine" if result.status in RAN else "excused"


def gravest(levels: Iterable[Level]) -> Level:
    return min(levels, key=LEVELS.index)


def word_of(result: Result) -> str:
    return "failed as known" if result.known_failure and result.status not in RAN else result.status
