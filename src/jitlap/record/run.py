"""A run: the results of some cases on one machine."""

from typing import Literal

from jitlap.record.job import JobRecord, Origin
from jitlap.record.result import Result
from jitlap.record.rows import Row


class Run(JobRecord):
    """The record of `run`, and what an importer makes of another tool's results."""

    Outcome = Result

    kind: Literal["run"] = "run"
    imported: Origin | None = None
    arguments: list[str] | None = None
    results: list[Result] = []

    def outcomes(self) -> list[Result]:
        return self.results

    all_results = series_results = outcomes

    def rows(self) -> list[Row]:
        return [result.row() for result in self.results]

    def origin(self) -> Origin | None:
        return self.imported
