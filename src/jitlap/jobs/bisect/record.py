"""The record of a bisection.

- `good`, `bad`, `case`: the ends' commits, and the case that was followed.
- `differs`: whether the bad end is worse; null if that is not known.
- `culprit`, `reason`: the full commit id or null, and what was found.
- `suspects`: the commits among which the culprit lies.
- `kernels`: with `--kernels`, the difference between the culprit and its parent.
- `steps[]`: each test: the `commit`, its `subject`, the commit it ran `against`, the `outcome` (`good`, `bad` or
  `skipped`), a `reason`, and the `comparison`.
"""

from typing import Literal

from jitlap.record.base import Record
from jitlap.record.comparison import Comparison
from jitlap.record.job import JobRecord
from jitlap.record.kernels import Difference
from jitlap.record.rows import Row


class BisectStep(Record):
    commit: str
    subject: str
    against: str | None = None
    outcome: Literal["good", "bad", "skipped"]
    reason: str | None = None
    comparison: Comparison | None = None


class Bisection(JobRecord):
    """The record of `bisect`: the `culprit`, and the `steps` that led to it."""

    is_gate = False

    kind: Literal["bisect"] = "bisect"
    good: str
    bad: str
    case: str | None = None
    culprit: str | None = None
    suspects: list[str] = []
    reason: str = ""
    differs: bool | None = None
    kernels: Difference | None = None
    steps: list[BisectStep] = []

    def rows(self) -> list[Row]:
        return [step.scalars() for step in self.steps]

    def files(self) -> list[str | None]:
        return [*super().files(), *(self.kernels.sources if self.kernels else [])]

    def exit_status(self, strict: bool = False) -> int:
        """1 if the bad end is worse, 0 if it is not, and 3 if that could not be found out."""
        return 3 if self.differs is None or not self.finished else int(self.differs)


RECORD = Bisection
