"""The record of a reduction.

Its `cases` each have these fields.

- `case`, `status`, `blame`, `result`: the whole case, as `run` would give it.
- `stage`, `ops_before`: the stage that was cut, if there are several, and the number of its ops.
- `ops`: those of the piece, each with its `name` in the graph's own vocabulary, its `layer` and its `source` line.
  Empty if nothing was cut.
- `shapes`, `fault`, `values`: the piece's inputs and weights, how it fails, and its worst elements as an `index` with
  the `actual` and the `expected` value.
- `is_minimal`, `is_flaky`, `accumulates`: whether no one op can go, and how the fault behaves.
- `pass`, `workaround`: what mends the piece by being turned off, and the flags that then mend the whole model. In
  Python, the first is `guilty_pass`.
- `reproducer`, `files`: the path of `repro.py`, and of all in its folder.
- `candidates`, `reason`: how many were tried, and what fell short.
- `curve`: for some starts of the graph, their number of `ops`, their last `op`, whether that `fails`, and its `error`
  and `limit`.
"""

from typing import Literal

from pydantic import ConfigDict, Field

from jitlap.record.base import Record
from jitlap.record.job import JobRecord
from jitlap.record.result import Blame, Result, Status


class GuiltyOp(Record):
    name: str
    layer: str | None = None
    source: str | None = None


class WrongValue(Record):
    """As text, since one may be NaN."""

    index: list[int]
    actual: str
    expected: str


class CurvePoint(Record):
    """The graph's first `ops` ops, of which the last is `op`."""

    ops: int
    op: GuiltyOp
    fails: bool
    error: float | None = None
    limit: float | None = None


class Reduced(Record):
    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    case: str
    status: Status
    blame: Blame | None = None
    result: Result
    reason: str | None = None
    stage: str | None = None
    ops_before: int = 0
    ops: list[GuiltyOp] = []
    shapes: list[list[int]] = []
    fault: str | None = None
    values: list[WrongValue] = []
    is_minimal: bool = False
    is_flaky: bool = False
    accumulates: bool = False
    guilty_pass: str | None = Field(default=None, alias="pass")
    workaround: str | None = None
    reproducer: str | None = None
    candidates: int = 0
    curve: list[CurvePoint] = []
    files: list[str] = []


class Reduction(JobRecord):
    """The record of `reduce`. Each of its `cases` has the `blame`, the `ops` and the `reproducer`."""

    Outcome = Reduced
    is_gate = False

    kind: Literal["reduce"] = "reduce"
    cases: list[Reduced] = []

    def outcomes(self) -> list[Reduced]:
        return self.cases

    def all_results(self) -> list[Result]:
        return [case.result for case in self.cases]

    def files(self) -> list[str | None]:
        return [*super().files(), *(path for case in self.cases for path in case.files)]

    def reducible(self) -> list[Result]:
        return []


RECORD = Reduction
