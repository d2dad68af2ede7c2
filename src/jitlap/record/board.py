"""What the dashboard shows of the history, and its API gives. docs/dashboard.md describes each field."""

from datetime import datetime
from typing import Literal

from jitlap.record.base import Record
from jitlap.record.changes import Change, Listed, Transition
from jitlap.record.result import Status


class Runner(Record):
    name: str
    hardware: str
    runs: int
    last: datetime
    usual_gap: float | None
    state: Literal["active", "quiet", "retired"]


class TrackedCase(Record):
    """A case on some hardware, with all its metrics."""

    id: str
    case: str
    hardware: str
    status: Status
    time: datetime | None
    points: int
    metrics: list[str]


class ListedJob(Listed):
    kind: str


class Overview(Record):
    branch: str | None
    time: datetime
    series: int
    failures: list[Change]
    slowdowns: list[Change]
    suspected: list[Change]
    wrong: list[Transition]
    never_passed: list[Transition]
    unavailable: list[Transition]
    runners: list[Runner]
    notes: list[str]


class Standing(Record):
    case: str
    status: Status
    reason: str | None = None
    latency: float | None = None
    speed_up: float | None = None
    speed_up_low: float | None = None
    speed_up_high: float | None = None
    fastest: bool = False
    compile_time: float | None = None
    peak_memory: float | None = None


class Contest(Record):
    workload: str
    backends: dict[str, Standing]
    in_means: bool = False


class Entrant(Record):
    name: str
    passed: int
    tried: int
    speed_up: float | None = None
    compile_time: float | None = None
    peak_memory: float | None = None


class Curve(Record):
    workload: str
    param: str
    lines: dict[str, list[tuple[float, float]]]


class Moment(Record):
    commit: str | None
    time: datetime | None


class Standings(Record):
    hardware: str
    conditions: str
    baseline: str
    backends: list[Entrant]
    workloads: list[Contest]
    curves: list[Curve]
    time: datetime | None = None
    moments: list[Moment] = []
    trends: dict[str, dict[str, list[float | None]]] = {}

    @property
    def ranks_unchecked(self) -> bool:
        cells = (cell for contest in self.workloads for cell in contest.backends.values())
        return any(cell.status == "unchecked" and (cell.speed_up or cell.fastest) for cell in cells)

    @property
    def size(self) -> int:
        return sum(len(contest.backends) for contest in self.workloads)
