"""What `changes`, `compare` and `history` answer.

`changes`:

- `branch`, `series`, `notes`: the branch that was followed, the number of series, and what was left out.
- `changes[]`: the newest first: `id`, `event`, `case`, `metric`, `hardware`, `state`, and the `verdict`: `slower` for
  worse, `faster` for better, or `broken`. Also the first changed point's `commit`, `build`, `time` and `run`; the
  commits `good` and `bad` that it lies between. Also `before`, `after`, their `ratio`, `unit` and `better`. A broken
  case has the metric `status`, and its `status` and `reason` in their place. Also `environment` with each `name`,
  `before` and `after`; `edited`; the acceptance's `note`; the commit that it was `fixed_by`; the `command`.
- `events[]`: the `event`, its `commit` and `time`, and its number of `changes` out of the `series` measured there.

`compare`:

- `base`, `head`: each side's `name`, `commit` and `runs`.
- `comparisons[]`, `summary`, `error_rate`: as in an A/B, with the `hardware`, the `base` and `head` values, `unit`,
  `better`, and the runs of `history` behind the interval. `pairs` is the smaller side's number of runs.
- `new_failures`, `vanished`, `mended`, `added`: each `case` with its `hardware`, its status on `base` and `head`, and a
  `reason`.

`history`:

- `runs[]`: `id`, `time`, `commit`, `branch`, `dirty`, `suite`, `machine`, `hardware`, and the count of its `statuses`.
- `series[]`: `case`, `metric`, `hardware`, `unit`, `better` and `points`, each with `commit`, `build`, `time`, `runs`,
  `status`, `reason`, `value` and `edited`.
"""

from datetime import datetime
from typing import Literal

from jitlap.record.base import Record
from jitlap.record.comparison import Comparison, Summary
from jitlap.record.result import FAILURES, Status

State = Literal["suspected", "open", "accepted", "fixed", "retired"]
AlertVerdict = Literal["slower", "faster", "broken"]

STATUS = "status"
"""In place of a metric, in a change from running to failing."""

WORSE: tuple[AlertVerdict, ...] = ("slower", "broken")


class EnvironmentDiff(Record):
    name: str
    before: str | None
    after: str | None


class Change(Record):
    id: str
    case: str
    metric: str
    hardware: str
    verdict: AlertVerdict
    state: State
    event: str
    commit: str | None
    build: str | None
    time: datetime | None
    run: str
    good: str | None
    bad: str | None
    ratio: float | None = None
    before: float | None = None
    after: float | None = None
    unit: str | None = None
    better: str | None = None
    status: Status | None = None
    reason: str | None = None
    environment: list[EnvironmentDiff] = []
    edited: bool = False
    note: str | None = None
    fixed_by: str | None = None
    command: str | None = None

    @property
    def is_open(self) -> bool:
        """An improvement waits for nobody."""
        return self.state == "open" and self.verdict in WORSE


class AlertGroup(Record):
    event: str
    commit: str | None
    time: datetime | None
    changes: int
    series: int


class Changes(Record):
    """The answer of `changes`."""

    branch: str | None
    series: int
    changes: list[Change] = []
    events: list[AlertGroup] = []
    notes: list[str] = []

    def exit_status(self, strict: bool = False) -> int:
        """1 if a change for the worse is open, or with `strict` suspected."""
        states = ("open", "suspected") if strict else ("open",)
        return int(any(change.verdict in WORSE and change.state in states for change in self.changes))


class Acceptance(Record):
    """As the history stores it. `good` and `bad` are the keys of points, and `size` is in the series' logarithms."""

    id: str
    series: str
    verdict: AlertVerdict
    good: str
    bad: str
    size: float
    note: str
    time: datetime


class ComparedSide(Record):
    name: str
    commit: str | None
    runs: list[str]


class Contrast(Comparison):
    hardware: str
    base: float | None = None
    head: float | None = None
    unit: str | None = None
    better: str | None = None
    history: int = 0


class Transition(Record):
    case: str
    hardware: str
    base: Status | None
    head: Status | None
    reason: str | None = None


class Compared(Record):
    """The answer of `compare`."""

    base: ComparedSide
    head: ComparedSide
    error_rate: float
    comparisons: list[Contrast] = []
    summary: Summary = Summary()
    new_failures: list[Transition] = []
    vanished: list[Transition] = []
    mended: list[Transition] = []
    added: list[Transition] = []
    notes: list[str] = []

    def exit_status(self, strict: bool = False) -> int:
        """1 for a finding, 3 if something could not be compared, else 0."""
        verdicts = {row.verdict for row in self.comparisons if row.primary or row.verdict == "slower"}
        statuses = {case.head for case in self.new_failures}
        if "slower" in verdicts or statuses - {"unavailable"} or any(case.head in FAILURES for case in self.added):
            return 1
        if strict and ("unsure" in verdicts or self.vanished):
            return 1
        return 3 if statuses or not verdicts - {"broken"} else 0


class Listed(Record):
    id: str
    time: datetime | None
    commit: str | None
    branch: str | None
    dirty: bool
    suite: str | None
    machine: str | None
    hardware: str
    statuses: dict[str, int]


class Point(Record):
    commit: str | None
    build: str | None
    time: datetime | None
    runs: list[str]
    status: Status
    reason: str | None = None
    value: float | None = None
    edited: bool = False


class Course(Record):
    case: str
    metric: str
    hardware: str
    unit: str
    better: str
    points: list[Point]


class History(Record):
    """The answer of `history`."""

    branch: str | None = None
    runs: list[Listed] = []
    series: list[Course] = []
    notes: list[str] = []
