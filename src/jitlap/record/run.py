"""A run: the results of some cases on one machine."""

from datetime import datetime
from typing import Literal, Self

from jitlap.record.base import Record
from jitlap.record.machine import Machine, Source
from jitlap.record.result import RAN, Result

FORMAT = 1


class Origin(Record):
    """Where an imported run came from. `copy_of` is the run of which that file is an export."""

    format: str
    file: str
    copy_of: str | None = None


class Part(Record):
    """`shares` has the names of every part's cases, so that any one part can tell what the others lack."""

    number: int
    shares: list[list[str]]

    def __contains__(self, case: str) -> bool:
        return case in self.shares[self.number - 1]

    @property
    def is_empty(self) -> bool:
        return not self.shares[self.number - 1]


class Header(Record):
    """What the record of every job has."""

    format: int = FORMAT
    id: str
    started: datetime | None
    finished: datetime | None = None
    jitlap: str
    suite: str | None = None
    machine: Machine
    source: Source
    reproduce: str | None = None
    part: Part | None = None
    parts: list[str] = []
    notes: list[str] = []
    pending: list[str] = []
    history_error: str | None = None
    artifacts_error: str | None = None

    def as_delivered(self) -> Self:
        """Without the errors that kept it from the history or the artifact store."""
        return self.model_copy(update={"history_error": None, "artifacts_error": None})

    @property
    def is_idle(self) -> bool:
        """Whether it is a part with no case, as when a suite has fewer models than parts."""
        return self.part is not None and self.part.is_empty


class Run(Header):
    kind: Literal["run"] = "run"
    imported: Origin | None = None
    arguments: list[str] | None = None
    results: list[Result] = []

    def exit_status(self, strict: bool = False) -> int:
        """1 for a finding, 3 if something could not be done, else 0."""
        return 0 if self.is_idle else exit_status(self.results, bool(self.pending), strict)


def exit_status(results: list[Result], is_unfinished: bool, strict: bool) -> int:
    if any(result.is_finding(strict) for result in results):
        return 1
    ran = any(result.status in RAN or result.known_failure is not None for result in results)
    return 3 if is_unfinished or not ran or any(result.status == "unavailable" for result in results) else 0
