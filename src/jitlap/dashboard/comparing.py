"""What static/compare.js needs to compare any two sides of the history, with no server."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jitlap.analysis.paired.verdicts import ERROR_RATE
from jitlap.analysis.trends import lineage, run_to_run
from jitlap.analysis.trends.levels import Ints
from jitlap.api.history.board import Board
from jitlap.api.history.sides import SideFinder
from jitlap.errors import InputError
from jitlap.record.metrics import is_latency, margin_of
from jitlap.record.units import scales_of
from jitlap.vcs import git

_MERGE_BASES = 50  # each takes a pass over the whole history


class _Side(NamedTuple):
    kind: str
    name: str
    rows: Ints
    notes: list[str]
    base: str | None = None  # the name of the side that it is usually compared with


class Sides:
    """Each distinct set of rows has a file, which the page loads when it is asked for."""

    def __init__(self, board: Board, subjects: Mapping[str, str]) -> None:
        self._board, self._timeline, self._subjects = board, board.timeline, subjects

    @cached_property
    def files(self) -> dict[str, Ints]:
        return {_key(side.rows): side.rows for side in self._all}

    def index(self) -> dict[str, Any]:
        timeline, margin = self._timeline, self._board.view.margin
        ids = {track.subject: track.id for track in self._board.tracks.values()}
        return {
            "sides": list(map(self._described, self._all)),
            "tags": git.tags(),
            "cases": [[own.name, own.hardware, ids.get(at)] for at, own in enumerate(timeline.subjects.all)],
            "metrics": [
                {
                    **metric._asdict(),
                    "margin": margin_of(metric.name, margin),
                    "isLatency": is_latency(metric.name),
                    "scales": scales_of(metric.unit),
                }
                for metric in timeline.measured.metrics
            ],
            "noise": self._noise(),
            "errorRate": ERROR_RATE,
            "fewestRuns": run_to_run.FEWEST_RUNS,
            "sampledShare": run_to_run.SAMPLED_SHARE,
        }

    def results(self, key: str) -> dict[str, Any]:
        timeline, measured, rows = self._timeline, self._timeline.measured, self.files[key]
        cases = []
        for subject, own in run_to_run.by_subject(timeline, rows).items():
            values: dict[int, list[float]] = {}
            for metric, value in zip(measured.metric[own].tolist(), measured.value[own].tolist(), strict=True):
                if metric >= 0:
                    values.setdefault(metric, []).append(value)
            row, context = timeline.deciding_row(own), measured.context_at(own[-1])
            facts = [measured.status_at(row), measured.reasons.get(row), timeline.occasion(row).run.suite]
            cases.append([subject, *facts, context.workload, context.build, values])
        return {"occasions": np.unique(timeline.occasion_of[rows]).tolist(), "cases": cases}

    def _noise(self) -> dict[str, Any]:
        """Series that were measured together share their list of occasions."""
        lists: dict[tuple[int, ...], int] = {}
        series = {}
        for (subject, metric), noise in run_to_run.noises(self._timeline, self._board.view.margin).items():
            at = lists.setdefault(tuple(self._timeline.occasion_of[noise.rows].tolist()), len(lists))
            series[f"{subject} {metric}"] = [at, np.round(noise.residuals, 7).tolist(), noise.tails]
        return {"occasions": list(lists), "series": series}

    def _described(self, side: _Side) -> dict[str, Any]:
        occasion = self._timeline.occasion(side.rows[-1])
        time = occasion.run.time and f"{occasion.run.time:%Y-%m-%d %H:%M}"
        about = {"commit": occasion.commit, "subject": self._subjects.get(occasion.commit or ""), "time": time}
        own = {"kind": side.kind, "name": side.name, "file": _key(side.rows), "notes": side.notes, "base": side.base}
        return {name: value for name, value in (own | about).items() if value}

    @cached_property
    def _all(self) -> list[_Side]:
        """Branches, commits and runs, each with the newest first."""
        timeline = self._timeline
        if not timeline.occasions:
            return []
        order = np.argsort(timeline.occasion_of, kind="stable")
        parts = np.split(order, np.cumsum(np.bincount(timeline.occasion_of))[:-1])
        runs, clean, dirty = (dict[str, list[Ints]]() for _ in range(3))
        for occasion, rows in zip(timeline.occasions, parts, strict=True):
            runs.setdefault(occasion.run.id, []).append(rows)
            if occasion.commit:
                (dirty if occasion.is_dirty else clean).setdefault(occasion.commit, []).append(rows)
        commits = {name: SideFinder(timeline).newest(_joined(own)) for name, own in dirty.items()}
        commits |= {name: _joined(own) for name, own in clean.items()}
        sides, before = [], None
        for name in sorted(commits, key=lambda name: timeline.rank[commits[name][0]]):
            is_on_line = name in clean and timeline.is_on_line[commits[name]].any()
            sides.append(_Side("commit", name, commits[name], [], before if is_on_line else None))
            before = name if is_on_line else before
        of_commit = {side.name: side.base for side in sides}
        of_runs = [
            _Side("run", name, _joined(own), [], of_commit.get(timeline.occasion(own[0][0]).commit or ""))
            for name, own in runs.items()
        ]
        return [*self._branches(), *reversed(sides), *reversed(of_runs)]

    def _branches(self) -> Iterator[_Side]:
        timeline = self._timeline
        recorded = (lineage.plain(occasion.branch or "") for occasion in reversed(timeline.occasions))
        for at, name in enumerate(dict.fromkeys(filter(None, [timeline.line.branch, timeline.line.main, *recorded]))):
            finder, base = SideFinder(timeline), None
            if not len(rows := finder.of_branch(name, git.tips(name))):
                continue
            with contextlib.suppress(InputError):
                if at < _MERGE_BASES:
                    other = SideFinder(timeline)
                    base = _Side("baseline", f"the baseline of {name}", other.baseline(rows), other.notes)
            yield _Side("branch", name, rows, finder.notes, base and base.name)
            if base and len(base.rows):
                yield base


def _joined(parts: list[Ints]) -> Ints:
    return np.sort(np.concatenate(parts))


def _key(rows: Ints) -> str:
    return hashlib.sha256(rows.tobytes()).hexdigest()[:16]
