"""Sorts the history's rows into series of points, in the order of one branch."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import numpy.typing as npt

from jitlap.analysis.trends import subjects
from jitlap.analysis.trends.levels import Floats, Ints
from jitlap.analysis.trends.lineage import Line, plain
from jitlap.analysis.trends.subjects import Subject, codes, groups
from jitlap.record.measurements import STATUSES, Measurements, MetricFacts, RunFacts

_WRONG, _UNAVAILABLE = STATUSES.index("wrong"), STATUSES.index("unavailable")
_APART_S = 8 * 3600
_MOST_REPEATS = 10


@dataclass(frozen=True)
class Occasion:
    """A run, or the part of it that had one commit and one build of a compiler."""

    run: RunFacts
    commit: str | None
    branch: str | None
    build: str | None
    is_dirty: bool

    @property
    def state(self) -> str:
        """The source that was measured. Without a commit of its own, it is like no other run's."""
        return self.commit if self.commit and not self.is_dirty else f"run {self.run.id}"

    @property
    def point(self) -> str:
        return f"{self.state} {self.build or ''}"


@dataclass(frozen=True)
class Series:
    """`rows` has a row of each point's newest run. Series that were measured together have equal `moments`."""

    subject: Subject
    metric: MetricFacts
    values: Floats
    rows: Ints
    moments: Ints


class Timeline:
    """The history's rows, each with its subject, its point and its commit's rank on one branch."""

    def __init__(self, measured: Measurements, line: Line, any_hardware: bool = False) -> None:
        self.measured, self.line, self.subjects = measured, line, subjects.find(measured, any_hardware)
        builds = codes([(context.commit, context.build) for context in measured.contexts])[measured.context]
        firsts, self.occasion_of = groups(measured.run, builds)
        self.occasions = [self._occasion(row) for row in firsts]
        runs = measured.run[firsts].tolist()
        first_runs = {occasion.state: run for occasion, run in reversed(list(zip(self.occasions, runs, strict=True)))}
        ranks = line.ancestry.ranks(first_runs)
        self.rank = np.array([ranks[occasion.state] for occasion in self.occasions], int)[self.occasion_of]
        self.build = codes([occasion.point for occasion in self.occasions])[self.occasion_of]  # with its commit
        self._repeat = self._repeats()
        self.point = groups(self.build, self._repeat)[1] if self._repeat.any() else self.build
        on_line = [
            line.has(occasion.commit, occasion.branch, run, occasion.run.arguments is None)
            for occasion, run in zip(self.occasions, runs, strict=True)
        ]
        self._is_dropped = self._dropped(runs) & self.mask(on_line)
        self.is_on_line = self.mask(on_line) & ~self._is_dropped
        self.is_dirty = self.mask([occasion.is_dirty for occasion in self.occasions])

    def occasion(self, row: int) -> Occasion:
        return self.occasions[int(self.occasion_of[row])]

    def point_name(self, row: int) -> str:
        """Stored acceptances rest on this."""
        return self.occasion(row).point + (f" {self._repeat[row] + 1}" if self._repeat[row] else "")

    def subject(self, row: int) -> Subject:
        return self.subjects.all[int(self.subjects.of_row[row])]

    @cached_property
    def is_shared(self) -> npt.NDArray[np.bool_]:
        """Uncommitted changes are someone's own, except in a case that mostly has some, as when CI patches it."""
        of_row, count = self.subjects.of_row, len(self.subjects.all)
        dirty, every = (np.bincount(of_row[self.is_on_line & mask], minlength=count) for mask in (self.is_dirty, True))
        return ~self.is_dirty | (2 * dirty > every)[of_row]

    @cached_property
    def kept(self) -> Ints:
        """The rows that count."""
        return np.flatnonzero(self.is_on_line & self.is_shared & (self.measured.status != _UNAVAILABLE))

    @cached_property
    def earliest(self) -> Ints:
        """For each row, the first with its subject, point and status. It dates the point, whatever reruns come."""
        rows, kept = np.arange(len(self.point)), self.kept
        if self.build.max(initial=0) + 1 < len(self.occasions):
            keys = (self.subjects.of_row, self.point, self._lone_runs, self.measured.status)
            firsts, alike = groups(*(key[kept] for key in keys))
            rows[kept] = kept[firsts][alike]
        return rows

    @cached_property
    def unavailable(self) -> Ints:
        """The rows that would count, had their case been available."""
        return np.flatnonzero(self.is_on_line & self.is_shared & (self.measured.status == _UNAVAILABLE))

    def left_out(self) -> list[str]:
        is_private = ~self.is_shared & self.is_on_line
        others = [self.occasions[index] for index in np.unique(self.occasion_of[~self.is_on_line & ~self._is_dropped])]
        run_branches = {(occasion.run.id, occasion.branch) for occasion in others}
        notes = []
        if branches := Counter(plain(branch or "none") for _, branch in run_branches):
            named = ", ".join(name for name, _ in branches.most_common(3)) + (", ..." if len(branches) > 3 else "")
            notes.append(f"runs left out for being on other branches ({named}): {branches.total():,}. See --branch")
        reasons = {"having uncommitted changes": is_private, "commits that the branch no longer has": self._is_dropped}
        for reason, mask in reasons.items():
            if count := len(np.unique(self.measured.run[mask])):
                notes.append(f"runs left out for {reason}: {count:,}")
        return notes

    def series(self) -> list[Series]:
        """A point's value is the median of its runs."""
        measured, rows = self.measured, self.kept[self.measured.metric[self.kept] >= 0]
        if not len(rows):
            return []
        series = groups(self.subjects.of_row[rows], measured.metric[rows])[1]
        firsts, point = groups(series, self.point[rows])
        ordered, counts = measured.value[rows][np.lexsort((measured.value[rows], point))], np.bincount(point)
        starts = np.cumsum(counts) - counts
        values = ordered[starts + (counts - 1) // 2] / 2 + ordered[starts + counts // 2] / 2
        newest = rows[np.argsort(point, kind="stable")[starts + counts - 1]]

        order = np.lexsort((firsts, self.rank[newest], series[firsts]))
        series, first, newest, values = series[firsts][order], rows[firsts][order], newest[order], values[order]
        leads, alike = groups(series, self.rank[first], measured.run[first])  # one run may have several builds
        moments = groups(self.rank[first], measured.run[first], np.arange(len(first)) - leads[alike])[1]
        all_series = []
        for part in equal_stretches(series):
            subject, metric = self.subject(row := first[part.start]), measured.metrics[measured.metric[row]]
            all_series.append(Series(subject, metric, values[part], newest[part], moments[part]))
        return all_series

    def points(self, wanted: Ints) -> Iterator[list[list[int]]]:
        """For each of these subjects, all the rows of each of its points, whether it ran there or not."""
        rows = self.kept[np.isin(self.subjects.of_row[self.kept], wanted)]
        rows = rows[np.lexsort((rows, self.rank[rows], self.subjects.of_row[rows]))]
        for part in equal_stretches(self.subjects.of_row[rows]):
            own, by_point = rows[part], dict[tuple[int, int], list[int]]()
            keys = zip(self.point[own].tolist(), self._lone_runs[own].tolist(), strict=True)
            for row, key in zip(own.tolist(), keys, strict=True):
                by_point.setdefault(key, []).append(row)
            yield list(by_point.values())

    def deciding_row(self, rows: list[int]) -> int:
        """The row whose status stands for a point. A second try can clear a crash, but never a wrong answer."""
        return next((row for row in rows if self.measured.status[row] == _WRONG), rows[-1])

    def mask(self, by_occasion: list[bool]) -> npt.NDArray[np.bool_]:
        return np.array(by_occasion, bool)[self.occasion_of]

    @cached_property
    def _lone_runs(self) -> Ints:
        """0, or a number for the run of a row that failed before it knew its build, which may be new each night."""
        has_build, of_row = self.mask([bool(occasion.build) for occasion in self.occasions]), self.subjects.of_row
        has_builds = np.isin(of_row, of_row[self.kept[has_build[self.kept]]])
        return np.where(~has_build & ~self.measured.ran & has_builds, self.measured.run + 1, 0)

    def _repeats(self) -> Ints:
        """For each row, how many points its case already has at that commit and build.

        A machine or a dependency can change with no commit, which one median of all runs would hide.
        """
        if len(self.occasions) == self.build.max(initial=0) + 1:
            return np.zeros_like(self.build)
        firsts, of_row = groups(self.subjects.of_row, self.build, self.measured.run)
        times = np.array([run.time.timestamp() if run.time else np.nan for run in self.measured.runs])
        alike = groups(self.subjects.of_row[firsts], self.build[firsts])[1]
        start = np.searchsorted(alike, alike)
        is_new = np.diff(times[self.measured.run[firsts]], prepend=np.nan) >= _APART_S
        counts = np.cumsum(is_new | (np.arange(len(firsts)) - start >= _MOST_REPEATS))
        repeats: Ints = (counts - counts[start])[of_row]
        return repeats

    def _dropped(self, runs: list[int]) -> npt.NDArray[np.bool_]:
        """The rows at commits that a force-push took away. A new clone lacks those, but has the ones around them."""
        commits, of_row = [occasion.commit for occasion in self.occasions], self.subjects.of_row
        is_dropped = self.mask([self.line.has_dropped(commit) for commit in commits])
        firsts = dict(reversed(list(zip(commits, runs, strict=True))))
        at = np.array([firsts[commit] for commit in commits], int)[self.occasion_of]
        is_known = self.mask([commit in self.line.chain for commit in commits])
        oldest, newest = np.full(len(self.subjects.all), np.inf), np.full(len(self.subjects.all), -1)
        if not is_known.any():
            return is_dropped
        np.minimum.at(oldest, of_row[is_known], at[is_known])
        np.maximum.at(newest, of_row[is_known], at[is_known])
        is_unknown = self.mask([bool(commit) and commit not in self.line.ancestry.parents for commit in commits])
        return is_dropped | (is_unknown & (oldest[of_row] < at) & (at < newest[of_row]))

    def _occasion(self, row: int) -> Occasion:
        run, context = self.measured.runs[self.measured.run[row]], self.measured.context_at(row)
        commit, own = self.line.ancestry.full(context.commit or run.commit), self.line.ancestry.full(run.commit)
        branch = run.branch if commit == own else None
        return Occasion(run, commit, branch, context.build, run.dirty and not context.commit)


def equal_stretches(values: Ints) -> list[slice]:
    ends = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)] if len(values) else []
    return [slice(*pair) for pair in itertools.pairwise(ends)]
