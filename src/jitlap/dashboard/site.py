"""Every page of the dashboard by its path, for the folder and the server alike."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
from markupsafe import Markup

from jitlap.api.artifacts.run_files import RunFiles
from jitlap.api.history.board import Board, Track
from jitlap.dashboard import charts, marks, rendering
from jitlap.dashboard.record_page import file_key, record_page
from jitlap.dashboard.rendering import key
from jitlap.errors import InputError
from jitlap.jobs.views import outline
from jitlap.record.board import ListedJob as Job
from jitlap.record.changes import STATUS, Change
from jitlap.record.kinds import Stored
from jitlap.record.measurements import STATUSES
from jitlap.record.result import RAN
from jitlap.record.units import scale_for
from jitlap.report import words
from jitlap.report.changes import urgency
from jitlap.store import storage
from jitlap.vcs import git, source

TOP_PAGES = ("index", "changes", "compilers", "series", "runs")

_OUTCOMES_READ = 50


def commit_page(given: str | None) -> str | None:
    """The address of a commit, with {} for its id."""
    if given is not None and not (given.startswith(("http://", "https://")) and "{}" in given):
        raise InputError("--commit-url takes a web address with {} for the id, such as https://example.com/commit/{}")
    found = given or source.commit_url()
    return found if found and found.startswith(("http://", "https://")) else None


class Site:
    def __init__(self, board: Board, commit_url: str | None, is_live: bool) -> None:
        self.board, self.jobs = board, {key(job.id): job for job in board.jobs}
        self._commit_url, self._is_live = commit_url, is_live
        self._artifact_store = storage.open_artifacts(board.view.places.artifacts)
        self.subjects = git.subjects(board.arranged.line.ancestry.ids.values())

    def top_page(self, name: str) -> str:
        overview = self.board.overview() if name == "index" else None
        return rendering.render(name, site=self, board=self.board, overview=overview, charts=charts, **self._frame(""))

    def series_page(self, track: Track) -> str:
        arranged, metrics = self.board.arranged, []
        for one in track.series:
            size, unit = scale_for(float(np.median(one.values[-5:])), one.metric.unit)
            at = arranged.occasion_of[one.rows].tolist()
            values = charts.rounded(one.values.tolist(), size)
            metrics.append(
                {"name": one.metric.name, "unit": unit, "better": one.metric.better, "at": at, "values": values}
            )
        failures = [
            [
                int(arranged.occasion_of[row]),
                STATUSES[arranged.measured.status[row]],
                arranged.measured.reasons.get(row),
            ]
            for row in track.failures
        ]
        changes = [
            {
                "at": int(arranged.occasion_of[alert.rows[alert.step.at]]),
                "metric": change.metric,
                "verdict": change.verdict,
                "label": f"{words.change(change.ratio) if change.ratio else change.verdict}"
                + f" {change.state}" * (change.state != "open"),
            }
            for alert in track.alerts
            if (change := alert.change).metric != STATUS
        ]
        data = {"metrics": metrics, "failures": failures, "changes": changes}
        watched = self.board.watched(track)
        return rendering.render("track", site=self, track=track, watched=watched, data=data, **self._frame("../"))

    def points(self) -> str:
        """What the series have in common: each point's place in the order, its commit and its run."""
        arranged = self.board.arranged
        ranks = np.zeros(len(arranged.occasions), int)
        ranks[arranged.occasion_of] = arranged.rank
        rows = [
            [
                rank,
                one.commit,
                self.subjects.get(one.commit or ""),
                time and f"{time:%Y-%m-%d %H:%M}",
                key(one.run.id),
                one.build,
            ]
            for rank, one in zip(ranks.tolist(), arranged.occasions, strict=True)
            for time in [one.run.time]
        ]
        return f"window.jitlapPoints = {json.dumps({'commitUrl': self._commit_url, 'rows': rows})};\n"

    def files(self, record: Stored) -> RunFiles:
        return RunFiles(record, self._artifact_store)

    def record_page(self, record: Stored, files: RunFiles, links: bool = True) -> str:
        def link(name: str) -> str | None:
            return f"../files/{key(record.id)}/{file_key(name)}" if links else None

        return record_page(record, files, link, **self._frame("../"))

    def brief_page(self, job: Job) -> str:
        return rendering.render("brief", job=job, **self._frame("../"))

    def by_event(self, changes: list[Change]) -> Iterator[list[Change]]:
        """The newest event first, and in each the gravest change."""
        events: dict[str, list[Change]] = {}
        for change in changes:
            events.setdefault(change.event, []).append(change)
        return (sorted(own, key=urgency) for own in events.values())

    def link(self, change: Change) -> tuple[str, Markup]:
        """Its series' id, and a picture of it."""
        track, alert = self.board.of_change[id(change)]
        own = [one for one in track.series if one.rows is alert.rows]
        return track.id, marks.sparkline(own[0].values, alert.step.at) if own else Markup("")

    def address(self, hardware: str, case: str) -> str:
        return f"series/{self._ids[hardware, case]}.html"

    @cached_property
    def _ids(self) -> dict[tuple[str, str], str]:
        every = self.board.arranged.subjects.all
        return {(every[one.subject].hardware, every[one.subject].name): one.id for one in self.board.tracks.values()}

    @cached_property
    def has_several_machines(self) -> bool:
        return len({hardware for hardware, _ in self._ids}) > 1

    @cached_property
    def states(self) -> dict[str, str]:
        """Each case's newest status, unless it runs and has an open slowdown."""
        found: dict[str, str] = {}
        for track in self.board.tracks.values():
            status = self.board.watched(track).status
            is_slower = any((one.change.verdict, one.change.state) == ("slower", "open") for one in track.alerts)
            found[track.id] = "slower" if is_slower and status in RAN else status
        return found

    @cached_property
    def outcomes(self) -> dict[str, str]:
        """Of the newest jobs that have no series, which the history holds only as whole records."""
        ids = [job.id for job in self.board.jobs if not job.statuses][:_OUTCOMES_READ]
        return {record.id: outline(record).headline for record in self.board.records(ids)}

    def _frame(self, root: str) -> dict[str, Any]:
        built = None if self._is_live else datetime.now(UTC)
        return {"root": root, "alone": None, "commit_url": self._commit_url, "built": built}
