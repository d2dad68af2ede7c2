"""The record of a replay, and the reference that one can save. docs/records.md describes each field."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from jitlap.record.base import Record
from jitlap.record.case import Settings
from jitlap.record.kernels import Capture, Difference
from jitlap.record.machine import Machine
from jitlap.record.result import RAN, Result
from jitlap.record.run import FORMAT, Header

LABELLED = 12
"""The digits of its commit that a reference is known by."""


class Replayed(Difference):
    case: str
    base: Result | None = None
    head: Result
    patch: str | None = None

    @property
    def results(self) -> dict[str, Result]:
        return ({"base": self.base} if self.base else {}) | {"head": self.head}

    @property
    def is_excused(self) -> bool:
        """Whether it is broken only in ways that were to be expected."""
        stopped = [result for result in self.results.values() if result.status not in RAN]
        return bool(stopped) and all(one.status == "unsupported" or one.known_failure for one in stopped)


class Replay(Header):
    kind: Literal["replay"] = "replay"
    base: Settings
    head: Settings
    against: str | None = None
    saved: str | None = None
    tag: str | None = None
    advisory: bool = False
    cases: list[Replayed] = []

    def exit_status(self, strict: bool = False) -> int:
        """1 for a finding, 3 if something could not be done, else 0."""
        verdicts = [case.verdict for case in self.cases]
        results = [result for case in self.cases for result in case.results.values()]
        is_changed = not self.advisory and ("changed" in verdicts or (strict and "unsure" in verdicts))
        if is_changed or any(result.is_finding(strict) for result in results):
            return 1
        ran = set(verdicts) - {"broken"} or any(result.known_failure for result in results)
        is_undone = any(case.verdict == "broken" and not case.is_excused for case in self.cases)
        return 3 if self.pending or not (ran or self.is_idle) or is_undone else 0


class SavedCase(Record):
    key: str
    result: Result
    capture: Capture | None


class KernelReference(Record):
    format: int = FORMAT
    name: str
    commit: str | None
    dirty: bool
    saved: datetime
    jitlap: str
    machine: Machine
    cases: list[SavedCase] = Field(min_length=1)

    @property
    def label(self) -> str:
        return f"{self.name}@{self.commit[:LABELLED]}" if self.commit else self.name
