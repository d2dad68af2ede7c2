"""What the dashboard shows of the history, and its API gives.

- `/api/overview`: the `branch`, the `time`, the number of `series`, `notes`, and lists of changes: `failures`,
  `slowdowns`, `suspected`. `wrong` for the newest run, `never_passed`, and `unavailable` for cases that ran before,
  have each `case`, `hardware`, `reason`, and its status as `head`. Also `runners[]`: `name`, `hardware`, `runs`,
  `last`, `usual_gap` in seconds, and the `state`: `active`, `quiet` or `retired`.
- `/api/changes`: that of `jitlap changes`.
- `/api/series`: `cases[]`: `id`, `case`, `hardware`, the newest `status` and `time`, the number of `points`, and the
  names of its `metrics`. `?k=TEXT` filters.
- `/api/series/ID`: its `series`, as `jitlap history` gives them, and its `changes`.
- `/api/runs`: `runs[]`, the newest first, as `jitlap history` lists them, each with its `kind`.
- `/api/runs/ID`: the record.
- `/api/compilers`: `tables[]`: `hardware`, `conditions`, `baseline`, the newest `time`, and the lists below. Also
  `backends[]`: `name`, `passed`, `tried`, and the means `speed_up`, `compile_time` and `peak_memory`. Also
  `workloads[]`: `workload`, `in_means`, and by name its `backends`, each with `case`, `status`, `reason`, `latency`,
  the same three figures, `speed_up_low`, `speed_up_high` and `fastest`. Also `curves[]`: `workload`, `param`, and by
  backend its `lines` of `[value, latency]`. Also `moments[]`, each a `commit` and its `time`, and `trends`, which has a
  value at each moment by figure and by backend.

An error is `{"error": TEXT}`, with status 404 for what the history lacks and 503 when it cannot be read.
"""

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
