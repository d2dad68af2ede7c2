"""Finds the machines that have stopped reporting, by each one's own rhythm."""

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal

from jitlap.analysis.trends import subjects
from jitlap.record.board import Runner
from jitlap.record.measurements import RunFacts

RETIRED = timedelta(days=30)
"""What has been silent for this long, while the rest went on, is no longer expected."""

_FEWEST_RUNS = 3  # for a rhythm
_HOSTED = re.compile(r"runnervm|fv-az|runner-\w+-project-")  # their names come and go, so they are known by hardware
_RECENT = 30
_SHORTEST_SILENCE = timedelta(days=1)
_PATIENCE = 1.5  # times its longest recent gap, which allows for weekends
_SHORTEST_GAP = timedelta(hours=1)  # runs that start closer together count as one


def runners(runs: Sequence[RunFacts], now: datetime) -> list[Runner]:
    """The quiet ones first."""
    timed = sorted(((run.time, run) for run in runs if run.time), key=lambda pair: pair[0])
    active_hours = Counter(host for host, *_ in {(run.host, time.date(), time.hour) for time, run in timed})
    times: dict[tuple[str, str], list[datetime]] = {}
    for time, run in timed:
        hardware = subjects.hardware(run)
        name = (
            run.host
            if run.host and active_hours[run.host] >= _FEWEST_RUNS and not _HOSTED.match(run.host)
            else hardware
        )
        times.setdefault((name, hardware), []).append(time)
    machines = []
    for (name, hardware), own in times.items():
        starts = own[:1]
        for time in own:
            if time - starts[-1] >= _SHORTEST_GAP:
                starts.append(time)
        gaps = [b - a for a, b in itertools.pairwise(starts)][-_RECENT:]
        state: Literal["active", "quiet", "retired"] = "active"
        if len(gaps) >= _FEWEST_RUNS - 1 and now - own[-1] > max(_SHORTEST_SILENCE, _allowed(gaps)):
            state = "quiet"
        if timed[-1][0] - own[-1] > max([RETIRED, *(2 * gap for gap in gaps)]):
            state = "retired"
        usual = statistics.median(gap.total_seconds() for gap in gaps) if gaps else None
        machines.append(Runner(name=name, hardware=hardware, runs=len(own), last=own[-1], usual_gap=usual, state=state))
    return sorted(machines, key=lambda runner: (("quiet", "active", "retired").index(runner.state), runner.name))


def _allowed(gaps: list[timedelta]) -> timedelta:
    """One outage is no rhythm, so with enough gaps the longest is left out."""
    return _PATIENCE * sorted(gaps)[-2 if len(gaps) >= _RECENT // 2 else -1]
