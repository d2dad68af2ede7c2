"""The record of a profile.

- `cases[]`: the `case`, its `result`, the `latency`, the seconds of it that are `unaccounted` for, the `eager_latency`
  beside it and the calls that compiling `pays_off_after`, its `ops`, the device's `peaks`, and the paths of its `trace`
  and `graphs`.
- `cases[].ops[]`: the slowest first: `name`, `calls` and `seconds` in one call of the model, `share`, `shapes`,
  `layer`, `stage`. For the roofline: `flops`, `bytes`, `least_seconds`, the `bound` that sets those, and
  `is_impossible`.
- `cases[].peaks`: the device's `flops` and its `bandwidth`, and whether that `is_physical` or only the best known.
"""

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
