"""Every page of the dashboard by its path, for the folder and the server alike."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from markupsafe import Markup

from jitlap.api.artifacts.run_files import RunFiles
from jitlap.api.history import compilers
from jitlap.api.history.board import Board, Track
from jitlap.dashboard import charts, courses, marks, rendering
from jitlap.dashboard.comparing import Sides
from jitlap.dashboard.record_page import file_key, record_page
from jitlap.dashboard.rendering import key
from jitlap.errors import InputError
from jitlap.jobs.views import outline
from jitlap.record.board import Contest, ListedJob, Standings
from jitlap.record.changes import Change
from jitlap.record.job import JobRecord
from jitlap.record.result import RAN
from jitlap.report.changes import urgency
from jitlap.store import storage
from jitlap.vcs import git, source

TOP_PAGES = ("index", "changes", "compare", "compilers", "series", "runs")

_OUTCOMES_READ = 50


def commit_page(given: str | None) -> str | None:
    """The address of a commit, with {} for its id."""
    if given is not None and not (given.startswith(("http://", "https://")) and "{}" in given):
        raise InputError("--commit-url takes a web address with {} for the id, such as https://example.com/commit/{}")
    url = given or source.commit_url()
    return url if url and url.startswith(("http://", "https://")) else None


class Site:
    def __init__(self, board: Board, commit_url: str | None, is_live: bool) -> None:
        self.board, self.jobs = board, {key(job.id): job for job in board.jobs}
        self._commit_url, self._is_live = commit_url, is_live
        self._artifact_store = storage.open_artifacts(board.view.places.artifacts)
        self.subjects = git.subjects(board.timeline.line.ancestry.ids.values())

    def top_page(self, name: str) -> str:
        overview = self.board.overview() if name == "index" else None
        return rendering.render(name, site=self, board=self.board, overview=overview, charts=charts, **self._frame(""))

    def series_page(self, track: Track) -> str:
        watched, rivals = self.board.watched(track), self._rivals.get(track.id, [])
        return rendering.render("track", site=self, track=track, watched=watched, rivals=rivals, **self._frame("../"))

    def data_names(self) -> list[str]:
        series, sides = self.board.tracks, self._sides.files
        return ["points", "cases", "sides", *(f"series-{id_}" for id_ in series), *(f"side-{key}" for key in sides)]

    def data(self, name: str) -> str | None:
        """As a script, since a page that was opened from the disk may fetch nothing else."""
        content: object
        match name.split("-", 1):
            case ["points"]:
                content = {"commitUrl": self._commit_url, "rows": courses.points(self.board.timeline, self.subjects)}
            case ["cases"]:
                content = [[id_, case, hardware] for (hardware, case), id_ in self._ids.items()]
            case ["sides"]:
                content = self._sides.index() | {"commitUrl": self._commit_url}
            case ["series", id_] if id_ in self.board.tracks:
                content = courses.of_track(self.board.timeline, self.board.tracks[id_])
            case ["side", file] if file in self._sides.files:
                content = self._sides.results(file)
            case _:
                return None
        return f"document.currentScript.data = {json.dumps(content, separators=(',', ':'))};\n"

    @cached_property
    def standings(self) -> list[Standings]:
        return compilers.tables(self.board)

    @cached_property
    def _sides(self) -> Sides:
        return Sides(self.board, self.subjects)

    @cached_property
    def _rivals(self) -> dict[str, list[str]]:
        """For each series, those of the same work on the other compilers."""
        rivals: dict[str, list[str]] = {}
        for table in self.standings:
            for contest in table.workloads:
                ids = [self._ids[table.hardware, cell.case] for cell in contest.backends.values()]
                rivals |= {own: [other for other in ids if other != own] for own in ids}
        return rivals

    def together(self, hardware: str, contest: Contest) -> str:
        """The address of one chart with all of these cases."""
        first, *others = (self._ids[hardware, cell.case] for cell in contest.backends.values())
        return f"series/{first}.html?with={','.join(others)}".removesuffix("?with=")

    def slowdowns_at(self, run: str) -> list[Change]:
        return [change for change in self.board.changes_at.get(run, []) if change.verdict == "slower"]

    def files(self, record: JobRecord) -> RunFiles:
        return RunFiles(record, self._artifact_store)

    def record_page(self, record: JobRecord, files: RunFiles, links: bool = True) -> str:
        def link(name: str) -> str | None:
            return f"../files/{key(record.id)}/{file_key(name)}" if links else None

        return record_page(record, files, link, site=self, **self._frame("../"))

    def brief_page(self, job: ListedJob) -> str:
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
        own = [series for series in track.series if series.rows is alert.rows]
        return track.id, marks.sparkline(own[0].values, alert.step.at) if own else Markup("")

    def address(self, hardware: str, case: str) -> str:
        return f"series/{self._ids[hardware, case]}.html"

    @cached_property
    def _ids(self) -> dict[tuple[str, str], str]:
        every = self.board.timeline.subjects.all
        return {
            (every[track.subject].hardware, every[track.subject].name): track.id for track in self.board.tracks.values()
        }

    @cached_property
    def has_several_machines(self) -> bool:
        return len({hardware for hardware, _ in self._ids}) > 1

    @cached_property
    def states(self) -> dict[str, str]:
        """Each case's newest status, unless it runs and has an open slowdown."""
        states: dict[str, str] = {}
        for track in self.board.tracks.values():
            status = self.board.watched(track).status
            is_slower = any((alert.change.verdict, alert.change.state) == ("slower", "open") for alert in track.alerts)
            states[track.id] = "slower" if is_slower and status in RAN else status
        return states

    @cached_property
    def outcomes(self) -> dict[str, str]:
        """Of the newest jobs that have no series, which the history holds only as whole records."""
        ids = [job.id for job in self.board.jobs if not job.statuses][:_OUTCOMES_READ]
        return {record.id: outline(record).headline for record in self.board.records(ids)}

    def _frame(self, root: str) -> dict[str, Any]:
        built = None if self._is_live else datetime.now(UTC)
        return {"root": root, "alone": None, "commit_url": self._commit_url, "built": built}
