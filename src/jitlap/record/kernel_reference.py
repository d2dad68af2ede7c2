"""The kernels that a replay saves as a reference. docs/records.md describes each field."""

from datetime import datetime

from pydantic import Field

from jitlap.record.base import Record
from jitlap.record.job import FORMAT
from jitlap.record.kernels import Capture
from jitlap.record.machine import Machine
from jitlap.record.result import Result

LABELLED = 12
"""The digits of its commit that a reference is known by."""


class SavedCase(Record):
    key: str
    result: Result
    capture: Capture | None


class KernelReference(Record):
    format: int = FORMAT
    name: str
    commit: str | None
    dirty: bool
    saved: datetime
    jitlap: str
    machine: Machine
    cases: list[SavedCase] = Field(min_length=1)

    @property
    def label(self) -> str:
        return f"{self.name}@{self.commit[:LABELLED]}" if self.commit else self.name
