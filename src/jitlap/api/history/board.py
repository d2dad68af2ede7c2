"""The history as the dashboard sees it: read once, with its changes found."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from jitlap.analysis.trends import alerts, silent_runners, subjects
from jitlap.analysis.trends.alerts import Alert
from jitlap.analysis.trends.change_points import LASTING
from jitlap.analysis.trends.series import Series
from jitlap.analysis.trends.standings import standings
from jitlap.api.history import browse, changes, timelines
from jitlap.record.board import ListedJob, Overview, Standings, TrackedCase
from jitlap.record.changes import WORSE, Course, Transition
from jitlap.record.kinds import Stored
from jitlap.record.measurements import STATUSES
from jitlap.record.result import FAILURES, Metric, Result
from jitlap.store import storage
from jitlap.store.history import acceptances, columns, reading
from jitlap.store.history.database import opened
from jitlap.vcs import git
from jitlap.worker.clock import LATENCY

_ID_DIGITS = 16


@dataclass(frozen=True)
class View:
    """Which history, and how it is judged."""

    places: storage.Places
    branch: str | None
    margin: float
    any_hardware: bool

    def stamp(self) -> object:
        """Differs whenever a board of it would."""
        with opened(self.places.history, writes=False) as connection:
            return columns.stamp(connection), git.ask("show-ref")


@dataclass
class Track:
    """All that is known of one case on some hardware. `failures` has a row of each point where it did not run."""

    id: str
    subject: int
    last: int  # the row that stands for its newest point
    series: list[Series] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    failures: list[int] = field(default_factory=list)


class Board:
    def __init__(self, view: View) -> None:
        self.view = view
        with opened(view.places.history, writes=False) as connection:
            self.arranged = arranged = timelines.arrange(connection, view.branch, view.any_hardware)
            accepted, self._others = acceptances.read(connection), columns.other_jobs(connection)
            self._runs = browse.runs(connection, None, slice(None))
        series = arranged.series()
        self._alerts = alerts.find(arranged, series, view.margin, accepted)
        self.changes = changes.answer(arranged, series, self._alerts)
        self.can_tell = any(len(one.values) > LASTING for one in series)
        self.tracks = {track.id: track for track in self._tracks(series)}
        self.of_change = {id(alert.change): (track, alert) for track in self.tracks.values() for alert in track.alerts}

    @cached_property
    def jobs(self) -> list[ListedJob]:
        """The newest first."""
        found = [ListedJob(**run.model_dump(), kind="run") for run in self._runs]
        found += [ListedJob(**browse.listing(run, {}).model_dump(), kind=kind) for kind, run in self._others]
        return sorted(found, key=lambda job: job.time.timestamp() if job.time else -np.inf)[::-1]

    def records(self, ids: Iterable[str]) -> Iterator[Stored]:
        with opened(self.view.places.history, writes=False) as connection:
            yield from filter(None, (reading.record(connection, name) for name in ids))

    def watched(self, track: Track) -> TrackedCase:
        subject = self.arranged.subjects.all[track.subject]
        return TrackedCase(
            id=track.id,
            case=subject.name,
            hardware=subject.hardware,
            status=STATUSES[self.arranged.measured.status[track.last]],
            time=self.arranged.occasion(track.last).run.time,
            points=max((len(one.values) for one in track.series), default=0) + len(track.failures),
            metrics=[one.metric.name for one in track.series],
        )

    def courses(self, track: Track) -> list[Course]:
        wanted = [one.metric.name for one in track.series]
        return list(browse.courses(self.arranged, np.array([track.subject]), wanted, slice(None)))

    def overview(self) -> Overview:
        now, measured = datetime.now(UTC), self.arranged.measured
        worse = [change for change in self.changes.changes if change.verdict in WORSE]
        newest = [(track, STATUSES[measured.status[track.last]]) for track in self._current]
        never = [self._turned(one) for one, status in newest if status in FAILURES and not (one.series or one.alerts)]
        lapsed = [self._turned(one) for one, status in newest if status == "unavailable"]
        return Overview(
            branch=self.changes.branch,
            time=now,
            series=self.changes.series,
            failures=[one for one in worse if one.verdict == "broken" and one.state in ("open", "suspected")],
            slowdowns=[one for one in worse if (one.verdict, one.state) == ("slower", "open")],
            suspected=[one for one in worse if (one.verdict, one.state) == ("slower", "suspected")],
            never_passed=never,
            unavailable=lapsed,
            runners=silent_runners.runners([*measured.runs, *(run for _, run in self._others)], now),
            notes=self.changes.notes,
        )

    def _turned(self, track: Track) -> Transition:
        one, reason = self.watched(track), self.arranged.measured.reasons.get(track.last)
        return Transition(case=one.case, hardware=one.hardware, base=None, head=one.status, reason=reason)

    @cached_property
    def standings(self) -> list[Standings]:
        """Of each case's newest point."""
        measured, by_hardware = self.arranged.measured, dict[str, list[Result]]()
        for track in self._current:
            subject, (_, settings) = (
                self.arranged.subjects.all[track.subject],
                measured.cases[measured.case[track.last]],
            )
            kept = {key: value for key, value in settings.items() if not subjects.is_incidental(key)}
            status, reason = STATUSES[measured.status[track.last]], measured.reasons.get(track.last)
            result = Result(case=subject.name, settings=kept, status=status, reason=reason)
            for one in track.series if measured.ran[track.last] else ():
                if self.arranged.point[one.rows[-1]] == self.arranged.point[track.last]:
                    result.metrics[one.metric.name] = Metric(value=float(one.values[-1]), unit=one.metric.unit)
            by_hardware.setdefault(subject.hardware, []).append(result)
        return [table for hardware, results in by_hardware.items() for table in standings(results, hardware)]

    @cached_property
    def _current(self) -> list[Track]:
        """Without the cases that are no longer run."""
        times = [self.arranged.occasion(track.last).run.time for track in self.tracks.values()]
        newest = max(filter(None, times), default=None)
        pairs = zip(self.tracks.values(), times, strict=True)
        return [track for track, time in pairs if not time or not newest or newest - time <= silent_runners.RETIRED]

    def _tracks(self, series: list[Series]) -> Iterable[Track]:
        arranged, of_row = self.arranged, self.arranged.subjects.of_row
        rows = arranged.kept[np.argsort(arranged.rank[arranged.kept], kind="stable")]
        newest = dict(zip(of_row[rows].tolist(), rows.tolist(), strict=True))
        tracks = {at: Track(arranged.subjects.all[at].key()[:_ID_DIGITS], at, row) for at, row in newest.items()}
        for one in sorted(series, key=lambda one: (one.metric.name != LATENCY, "." in one.metric.name)):
            tracks[of_row[one.rows[0]]].series.append(one)
        for alert in self._alerts:
            subject, row = int(of_row[alert.rows[0]]), int(alert.rows[-1])  # it may never have been available
            tracks.setdefault(
                subject, Track(arranged.subjects.all[subject].key()[:_ID_DIGITS], subject, row)
            ).alerts.append(alert)
        for points in arranged.points(np.unique(of_row[~arranged.measured.ran])):
            telling, track = [arranged.telling(point) for point in points], tracks[of_row[points[0][0]]]
            track.last, track.failures = telling[-1], [row for row in telling if not arranged.measured.ran[row]]
        is_missing = arranged.measured.status == STATUSES.index("unavailable")
        for row in np.flatnonzero(is_missing & arranged.is_on_line & arranged.is_shared).tolist():
            if (lapsed := tracks.get(of_row[row])) and (arranged.rank[row], row) > (
                arranged.rank[lapsed.last],
                lapsed.last,
            ):
                lapsed.last = row
        return tracks.values()
