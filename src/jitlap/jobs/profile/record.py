"""The record of a profile. docs/records.md describes each field."""

from typing import Literal

from jitlap.record.base import Record
from jitlap.record.job import JobRecord
from jitlap.record.kernels import Op, Peaks
from jitlap.record.result import Result
from jitlap.record.rows import Row


class Profiled(Record):
    case: str
    result: Result
    latency: float | None = None
    unaccounted: float | None = None
    eager_latency: float | None = None
    pays_off_after: int | None = None
    ops: list[Op] = []
    peaks: Peaks | None = None
    trace: str | None = None
    graphs: list[str] = []


class Profile(JobRecord):
    """The record of `profile`. Each of its `cases` has its `ops`, the slowest first."""

    Outcome = Profiled
    is_gate = False

    kind: Literal["profile"] = "profile"
    cases: list[Profiled] = []

    def outcomes(self) -> list[Profiled]:
        return self.cases

    def rows(self) -> list[Row]:
        return [{"case": case.case, **op.scalars()} for case in self.cases for op in case.ops]

    def all_results(self) -> list[Result]:
        return [case.result for case in self.cases]

    def files(self) -> list[str | None]:
        return [*super().files(), *(path for case in self.cases for path in (case.trace, *case.graphs))]


RECORD = Profile
