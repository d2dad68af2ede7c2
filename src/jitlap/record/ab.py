"""The record of an A/B: two sides of each case, compared. docs/records.md describes each field."""

from typing import Literal

from jitlap.record.base import Record
from jitlap.record.case import Settings
from jitlap.record.kernels import Explanation
from jitlap.record.result import RAN, Result
from jitlap.record.run import Header

Verdict = Literal["slower", "faster", "same", "unsure", "broken"]


class Round(Record):
    """One block on each side. A wait is the time that its threads queued for a CPU, over the block's time."""

    passes: int
    base_wait: float
    head_wait: float
    base_first: float | None = None
    head_first: float | None = None
    base_delay: float = 0
    head_delay: float = 0


class Comparison(Record):
    case: str
    metric: str
    verdict: Verdict
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    pairs: int = 0
    margin: float
    primary: bool = True
    reason: str | None = None
    outputs_differ: str | None = None
    more_seconds: float | None = None
    reproduce: str | None = None


class Mean(Record):
    ratio: float
    low: float
    high: float
    cases: int


class Summary(Record):
    verdicts: dict[str, int] = {}
    geometric_means: dict[str, Mean] = {}


class Sides(Record):
    """What was measured for one case. The Nth list in a metric's samples is that side's process in the Nth pair."""

    case: str
    base: Result
    head: Result
    rounds: list[list[Round]] = []
    notes: list[str] = []
    seconds: float = 0
    kernels: Explanation | None = None

    @property
    def results(self) -> dict[str, Result]:
        return {"base": self.base, "head": self.head}


class Ab(Header):
    kind: Literal["ab"] = "ab"
    base: Settings
    head: Settings
    error_rate: float
    comparisons: list[Comparison] = []
    summary: Summary = Summary()
    cases: list[Sides] = []

    def by_case(self) -> dict[str, list[Comparison]]:
        found: dict[str, list[Comparison]] = {}
        for row in self.comparisons:
            found.setdefault(row.case, []).append(row)
        return found

    def exit_status(self, strict: bool = False) -> int:
        """1 for a finding, 3 if something could not be done, else 0."""
        results = [result for sides in self.cases for result in sides.results.values()]
        if any(result.is_finding(strict) for result in results) or any(
            row.verdict == "slower" or (strict and row.verdict == "unsure" and row.primary) for row in self.comparisons
        ):
            return 1
        if strict and any(sides.kernels and sides.kernels.verdict == "changed" for sides in self.cases):
            return 1
        ran = any(row.verdict != "broken" for row in self.comparisons) or any(
            result.known_failure is not None and result.status not in RAN for result in results
        )
        broken = {row.case for row in self.comparisons if row.verdict == "broken"}
        unlike = any(
            sides.case in broken and {sides.base.status, sides.head.status} <= set(RAN) for sides in self.cases
        )
        is_missing = any(result.status == "unavailable" for result in results)
        return 3 if self.pending or not (ran or self.is_idle) or unlike or is_missing else 0
