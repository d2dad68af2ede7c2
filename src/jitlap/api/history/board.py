"""The history as the dashboard sees it: read once, with its changes found."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from jitlap.analysis.trends import alerts, silent_runners
from jitlap.analysis.trends.alerts import Alert
from jitlap.analysis.trends.change_points import LASTING
from jitlap.analysis.trends.series import Series, Timeline
from jitlap.api.history import browse, changes, timelines
from jitlap.record.board import ListedJob, Overview, TrackedCase
from jitlap.record.changes import Change, Course, Transition
from jitlap.record.job import JobRecord
from jitlap.record.result import FAILURES
from jitlap.store import storage
from jitlap.store.history import acceptances, columns, reading
from jitlap.store.history.database import opened
from jitlap.vcs import git
from jitlap.worker.clock import LATENCY

_ID_DIGITS = 16


@dataclass(frozen=True)
class HistoryView:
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
    def __init__(self, view: HistoryView) -> None:
        self.view = view
        with opened(view.places.history, writes=False) as connection:
            self.timeline = timeline = timelines.timeline_of(connection, view.branch, view.any_hardware)
            accepted, self._others = acceptances.read(connection), columns.other_jobs(connection)
            self._runs = browse.runs(connection, None, slice(None))
        all_series = timeline.series()
        self._alerts = alerts.find(timeline, all_series, view.margin, accepted)
        self.changes = changes.answer(timeline, all_series, self._alerts)
        self.can_tell = any(len(series.values) > LASTING for series in all_series)
        self.tracks = {track.id: track for track in self._tracks(all_series)}
        self.of_change = {id(alert.change): (track, alert) for track in self.tracks.values() for alert in track.alerts}

    @cached_property
    def jobs(self) -> list[ListedJob]:
        """The newest first."""
        jobs = [ListedJob(**run.model_dump(), kind="run") for run in self._runs]
        jobs += [ListedJob(**browse.listing(run, {}).model_dump(), kind=kind) for kind, run in self._others]
        return sorted(jobs, key=lambda job: job.time.timestamp() if job.time else -np.inf)[::-1]

    def records(self, ids: Iterable[str]) -> Iterator[JobRecord]:
        with opened(self.view.places.history, writes=False) as connection:
            yield from filter(None, (reading.record(connection, name) for name in ids))

    def watched(self, track: Track) -> TrackedCase:
        subject = self.timeline.subjects.all[track.subject]
        return TrackedCase(
            id=track.id,
            case=subject.name,
            hardware=subject.hardware,
            status=self.timeline.measured.status_at(track.last),
            time=self.timeline.occasion(track.last).run.time,
            points=max((len(series.values) for series in track.series), default=0) + len(track.failures),
            metrics=[series.metric.name for series in track.series],
        )

    def courses(self, track: Track) -> list[Course]:
        wanted = [series.metric.name for series in track.series]
        return list(browse.courses(self.timeline, np.array([track.subject]), wanted, slice(None)))

    def overview(self) -> Overview:
        now, measured, tracks = datetime.now(UTC), self.timeline.measured, current(self.timeline, self.tracks.values())
        broken = [change for change in self.changes.changes if change.verdict == "broken"]
        slower = [change for change in self.changes.changes if change.verdict == "slower"]
        failing = [track for track in tracks if measured.status_at(track.last) in FAILURES]
        never = [self._transition(track) for track in failing if not (track.series or track.alerts)]
        lapsed = [self._transition(track) for track in tracks if measured.status_at(track.last) == "unavailable"]
        return Overview(
            branch=self.changes.branch,
            time=now,
            series=self.changes.series,
            failures=[change for change in broken if change.state in ("open", "suspected")],
            slowdowns=[change for change in slower if change.state == "open"],
            suspected=[change for change in slower if change.state == "suspected"],
            wrong=self._wrong_in_newest_run(),
            never_passed=never,
            unavailable=lapsed,
            runners=silent_runners.runners([*measured.runs, *(run for _, run in self._others)], now),
            notes=self.changes.notes,
        )

    def _transition(self, track: Track) -> Transition:
        case, reason = self.watched(track), self.timeline.measured.reasons.get(track.last)
        return Transition(case=case.case, hardware=case.hardware, base=None, head=case.status, reason=reason)

    def _wrong_in_newest_run(self) -> list[Transition]:
        """On whichever branch that was."""
        if not (job := self.newest_run) or "wrong" not in job.statuses:
            return []
        return [
            Transition(case=result.case, hardware=job.hardware, base=None, head="wrong", reason=result.reason)
            for record in self.records([job.id])
            for result in record.all_results()
            if result.status == "wrong" and result.is_finding()
        ]

    @cached_property
    def newest_run(self) -> ListedJob | None:
        return next((job for job in self.jobs if job.kind == "run"), None)

    @cached_property
    def changes_at(self) -> dict[str, list[Change]]:
        """By run, those that begin at a point which it measured."""
        timeline, at_point, by_run = self.timeline, dict[int, list[Change]](), dict[str, list[Change]]()
        places = timeline.subjects.of_row * (timeline.point.max(initial=0) + 1) + timeline.point
        for alert in self._alerts:
            at_point.setdefault(int(places[alert.rows[alert.step.at]]), []).append(alert.change)
        rows = timeline.kept[np.isin(places[timeline.kept], list(at_point))]
        for run, place in dict.fromkeys(zip(timeline.measured.run[rows].tolist(), places[rows].tolist(), strict=True)):
            by_run.setdefault(timeline.measured.runs[run].id, []).extend(at_point[place])
        return by_run

    def _tracks(self, all_series: list[Series]) -> Iterable[Track]:
        timeline, of_row = self.timeline, self.timeline.subjects.of_row
        rows = timeline.kept[np.argsort(timeline.rank[timeline.kept], kind="stable")]
        newest = dict(zip(of_row[rows].tolist(), rows.tolist(), strict=True))
        tracks = {at: Track(timeline.subjects.all[at].key()[:_ID_DIGITS], at, row) for at, row in newest.items()}
        for series in sorted(all_series, key=lambda series: (series.metric.name != LATENCY, "." in series.metric.name)):
            tracks[of_row[series.rows[0]]].series.append(series)
        for alert in self._alerts:
            if (subject := int(of_row[alert.rows[0]])) not in tracks:  # it was never available
                tracks[subject] = Track(timeline.subjects.all[subject].key()[:_ID_DIGITS], subject, int(alert.rows[-1]))
            tracks[subject].alerts.append(alert)
        for points in timeline.points(np.unique(of_row[~timeline.measured.ran])):
            deciding, track = [timeline.deciding_row(point) for point in points], tracks[of_row[points[0][0]]]
            track.last, track.failures = deciding[-1], [row for row in deciding if not timeline.measured.ran[row]]
        for row in timeline.unavailable.tolist():
            lapsed = tracks.get(of_row[row])
            if lapsed and (timeline.rank[row], row) > (timeline.rank[lapsed.last], lapsed.last):
                lapsed.last = row
        return tracks.values()


def current(timeline: Timeline, tracks: Collection[Track]) -> list[Track]:
    """Without the cases that are no longer run."""
    times = [timeline.occasion(track.last).run.time for track in tracks]
    newest = max(filter(None, times), default=None)
    pairs = zip(tracks, times, strict=True)
    return [track for track, time in pairs if not time or not newest or newest - time <= silent_runners.RETIRED]
