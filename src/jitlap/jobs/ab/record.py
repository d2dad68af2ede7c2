"""The record of an A/B.

It has a run's fields, with these in place of `results`.

- `base`, `head`: the settings of each side.
- `error_rate`: the chance that any interval misses.
- `comparisons[]`: one for each `case` and `metric`: the `verdict`, the `ratio` of head over base, the interval from
  `low` to `high`, the `pairs` behind it, the `margin`, and whether the metric is `primary`. A broken case has one row.
  Figures that are not known are null. Also `reason` says why it is unsure or broken, `more_seconds` roughly what would
  settle it, and `reproduce` is a finding's command. `outputs_differ` says how the sides' outputs differ on the same
  inputs, and is otherwise null.
- `summary`: `verdicts` counts the rows. `geometric_means` has a `ratio`, `low`, `high` and the number of `cases` for
  each metric.
- `cases[]`: the `case`, its `base` and `head` as results, `notes`, and the `seconds` of measuring. The Nth list in a
  metric's samples is from the Nth pair.
- `cases[].accounts`: with `--explain`, the `accounts`: one for each `metric` that changed. Its `parts` add up to the
  change, and `host` has the functions whose time moved. Each has a `name`, a `base` and a `head`.
- `cases[].kernels`: with `--explain`, a difference, with `base_unchanged_seconds` and `head_unchanged_seconds` in all
  other kernels. Otherwise null.
- `cases[].rounds`: for each pair, its `rounds`: the `passes` in each block, and `base_wait` and `head_wait`, the time
  queued for a CPU over the block's time. `base_first` and `head_first` are the block's first call, which is not among
  the samples, and `base_delay` and `head_delay` the time that other programs kept the calling thread waiting. Empty if
  the sides took turns by process.
"""

from collections.abc import Sequence
from typing import Literal, Self

from jitlap.record.base import Record
from jitlap.record.case import Settings
from jitlap.record.comparison import Comparison, Sides, Summary
from jitlap.record.job import JobRecord
from jitlap.record.result import RAN, Result
from jitlap.record.rows import Row


class ComparedCase(Record):
    case: str
    sides: Sides
    rows: list[Comparison]


class Ab(JobRecord):
    """The record of `ab`: a verdict for each metric in `comparisons`, and both sides' results in `cases`."""

    Outcome = ComparedCase

    kind: Literal["ab"] = "ab"
    base: Settings
    head: Settings
    error_rate: float
    comparisons: list[Comparison] = []
    summary: Summary = Summary()
    cases: list[Sides] = []

    def outcomes(self) -> list[Sides]:
        return self.cases

    def rows(self) -> list[Row]:
        return [row.scalars() for row in self.comparisons]

    def add(self, outcome: ComparedCase) -> None:
        self._extend([outcome.sides], outcome.rows)

    def join(self, other: Self) -> None:
        self._extend(other.cases, other.comparisons)

    def _extend(self, cases: list[Sides], rows: list[Comparison]) -> None:
        self.cases += cases
        self.comparisons += rows
        from jitlap.analysis.paired.comparing import summarise  # which only a job that measures needs

        self.summary = summarise(self.comparisons)

    def sort(self, names: Sequence[str]) -> None:
        super().sort(names)
        rows = self.by_case()
        self.comparisons = [row for sides in self.cases for row in rows[sides.case]]

    def all_results(self) -> list[Result]:
        return [result for sides in self.cases for result in sides.results.values()]

    def files(self) -> list[str | None]:
        return [*super().files(), *(path for sides in self.cases if sides.kernels for path in sides.kernels.sources)]

    def sides(self) -> object:
        return self.base, self.head

    def by_case(self) -> dict[str, list[Comparison]]:
        rows: dict[str, list[Comparison]] = {}
        for row in self.comparisons:
            rows.setdefault(row.case, []).append(row)
        return rows

    def exit_status(self, strict: bool = False) -> int:
        results = self.all_results()
        if any(result.is_finding(strict) for result in results) or any(
            row.verdict == "slower" or (strict and row.verdict == "unsure" and row.primary) for row in self.comparisons
        ):
            return 1
        if strict and any(sides.kernels and sides.kernels.verdict == "changed" for sides in self.cases):
            return 1
        ran = any(row.verdict != "broken" for row in self.comparisons) or any(
            result.known_failure is not None and result.status not in RAN for result in results
        )
        broken = {row.case for row in self.comparisons if row.verdict == "broken"}
        unlike = any(
            sides.case in broken and {sides.base.status, sides.head.status} <= set(RAN) for sides in self.cases
        )
        is_missing = any(result.status == "unavailable" for result in results)
        return 3 if self.pending or not (ran or self.is_idle) or unlike or is_missing else 0


RECORD = Ab
