"""A run: the results of some cases on one machine."""

from datetime import datetime
from typing import Literal

from jitlap.record.machine import Machine, Source
from jitlap.record.result import RAN, Record, Result

FORMAT = 1


class Origin(Record):
    """Where an imported run came from. `copy_of` is the run of which that file is an export."""

    format: str
    file: str
    copy_of: str | None = None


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
    notes: list[str] = []
    pending: list[str] = []
    history_error: str | None = None
    artifacts_error: str | None = None


class Run(Header):
    kind: Literal["run"] = "run"
    imported: Origin | None = None
    arguments: list[str] | None = None
    results: list[Result] = []

    def exit_status(self, strict: bool = False) -> int:
        """1 for a finding, 3 if something could not be done, else 0."""
        return exit_status(self.results, bool(self.pending), strict)


def exit_status(results: list[Result], is_unfinished: bool, strict: bool) -> int:
    if any(result.is_finding(strict) for result in results):
        return 1
    ran = any(result.status in RAN or result.known_failure is not None for result in results)
    return 3 if is_unfinished or not ran or any(result.status == "unavailable" for result in results) else 0
