"""The record of a profile. docs/records.md describes each field."""

from typing import Literal

from jitlap.record.base import Record
from jitlap.record.result import Result
from jitlap.record.run import Header, exit_status


class Op(Record):
    """`calls` and `seconds` are of one call of the model."""

    name: str
    calls: int | float
    seconds: float
    share: float = 0
    shapes: str | None = None
    layer: str | None = None
    stage: str | None = None


class Profiled(Record):
    case: str
    result: Result
    latency: float | None = None
    unaccounted: float | None = None
    ops: list[Op] = []
    trace: str | None = None
    graphs: list[str] = []


class Profile(Header):
    kind: Literal["profile"] = "profile"
    cases: list[Profiled] = []

    def exit_status(self, strict: bool = False) -> int:
        """1 for a finding, 3 if something could not be done, else 0."""
        return exit_status([case.result for case in self.cases], bool(self.pending), strict)
