"""Two sides of a case, and their comparison. The record of an A/B describes each field."""

from typing import Literal

from jitlap.record.base import Record
from jitlap.record.kernels import Explanation
from jitlap.record.result import Result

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
    """The `verdict` on one metric of one case. `ratio` is head over base, with an interval from `low` to `high`."""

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


class Part(Record):
    name: str
    base: float
    head: float


class Account(Record):
    """Where a metric's change came from. `parts` add up to it, and `host` has functions whose time moved."""

    metric: str
    parts: list[Part] = []
    host: list[Part] = []


class Sides(Record):
    """What was measured for one case. The Nth list in a metric's samples is that side's process in the Nth pair."""

    case: str
    base: Result
    head: Result
    rounds: list[list[Round]] = []
    notes: list[str] = []
    seconds: float = 0
    kernels: Explanation | None = None
    accounts: list[Account] = []

    @property
    def results(self) -> dict[str, Result]:
        return {"base": self.base, "head": self.head}
