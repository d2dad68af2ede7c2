"""The unit of work that goes to one slot or one machine: a case to time, or the two sides of one to compare."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from jitlap.jobs.ab import explain, measurement
from jitlap.jobs.ab.measurement import AbOptions
from jitlap.jobs.run import copies
from jitlap.measure.context import RunContext
from jitlap.record.ab import Comparison, Sides
from jitlap.record.base import Record
from jitlap.record.case import Case
from jitlap.record.result import Result, Status
from jitlap.suite.sides import CasePair

Outcome = TypeVar("Outcome", bound=Record)


class Task(Protocol[Outcome]):
    @property
    def name(self) -> str: ...

    @property
    def cases(self) -> Sequence[Case]: ...

    def with_cases(self, change: Callable[[Case], Case]) -> Self: ...

    def do(self, context: RunContext, log: Path, on_step: Callable[[str], None]) -> Outcome: ...

    def undone(self, status: Status, reason: str) -> Outcome:
        """The outcome if no machine does it."""

    def results(self, outcome: Outcome) -> Sequence[Result]:
        """In the order of `cases`."""


@dataclass(frozen=True)
class Timing:
    case: Case
    processes: int
    budget: float

    @property
    def name(self) -> str:
        return self.case.name

    @property
    def cases(self) -> Sequence[Case]:
        return [self.case]

    def with_cases(self, change: Callable[[Case], Case]) -> Self:
        return replace(self, case=change(self.case))

    def do(self, context: RunContext, log: Path, on_step: Callable[[str], None]) -> Result:
        return (copies.run if self.case.is_crowd else RunContext.run)(
            context, self.case, log, on_step, self.processes, self.budget
        )

    def undone(self, status: Status, reason: str) -> Result:
        return _undone(self.case, status, reason)

    def results(self, outcome: Result) -> Sequence[Result]:
        return [outcome]


class Judged(Record):
    sides: Sides
    rows: list[Comparison]


@dataclass(frozen=True)
class Comparing:
    pair: CasePair
    terms: AbOptions
    explains: bool

    @property
    def name(self) -> str:
        return self.pair.name

    @property
    def cases(self) -> Sequence[Case]:
        return [self.pair.base, self.pair.head]

    def with_cases(self, change: Callable[[Case], Case]) -> Self:
        return replace(self, pair=replace(self.pair, base=change(self.pair.base), head=change(self.pair.head)))

    def do(self, context: RunContext, log: Path, on_step: Callable[[str], None]) -> Judged:
        sides, rows = measurement.measure_sides(context, self.pair, self.terms, log, on_step)
        if self.explains and any(row.verdict in ("slower", "faster") for row in rows):
            sides.kernels = explain.explain(context, self.pair, sides, log, on_step)
        return Judged(sides=sides, rows=rows)

    def undone(self, status: Status, reason: str) -> Judged:
        base, head = (_undone(case, status, reason) for case in self.cases)
        return Judged(
            sides=Sides(case=self.name, base=base, head=head), rows=[measurement.broken(self.name, self.terms, reason)]
        )

    def results(self, outcome: Judged) -> Sequence[Result]:
        return [outcome.sides.base, outcome.sides.head]


@dataclass(frozen=True)
class Errand:
    """A task in its run. `on_done` is called once, and never by two threads at a time."""

    task: Task[Any]
    log: Path
    on_step: Callable[[str], None]
    on_done: Callable[[Any], None]


def _undone(case: Case, status: Status, reason: str) -> Result:
    return Result(case=case.name, settings=case.public_settings, status=status, reason=reason, phase="start")
