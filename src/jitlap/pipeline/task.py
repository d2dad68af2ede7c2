"""The unit of work that goes to one slot or one machine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

from jitlap.measure.context import RunContext
from jitlap.record.base import Record
from jitlap.record.case import Case
from jitlap.record.progress import Shown
from jitlap.record.result import Result, Status

Outcome = TypeVar("Outcome", bound=Record)


class OnStep(Protocol):
    def __call__(self, doing: str, at: int = 0, /) -> None:
        """Says what a task is doing. In a group, `at` is the place of the case that does it."""


@dataclass(frozen=True)
class Task(ABC, Generic[Outcome]):
    """It is pickled for a cluster, and all that it leaves is its outcome and files in the folder above its log's."""

    takes_all_threads: ClassVar[bool] = False
    """Whether its cases keep the whole machine's number of threads on an agent's slot."""

    name: str
    cases: Sequence[Case]

    @abstractmethod
    def do(self, context: RunContext, log: Path, on_step: OnStep) -> Outcome: ...

    @abstractmethod
    def failed(self, results: list[Result]) -> Outcome:
        """The outcome if no machine does it, from a result for each of `cases` that says why."""

    @abstractmethod
    def results(self, outcome: Outcome) -> Sequence[Result]:
        """In the order of `cases`."""

    def split(self, outcome: Outcome) -> Sequence[Any]:
        """What the record keeps: an outcome for each case of the plan that this task stands for."""
        return [outcome]

    def shown(self, outcome: Any) -> Shown:
        """What the line of progress of one of those ends with."""
        return self.results(outcome)[-1]

    def undone(self, status: Status, reason: str) -> Outcome:
        return self.failed(
            [
                Result(case=case.name, settings=case.public_settings, status=status, reason=reason, phase="start")
                for case in self.cases
            ]
        )

    def parse(self, text: str | bytes) -> Outcome:
        return type(self.undone("failed", "")).model_validate_json(text)

    def with_cases(self, change: Callable[[Case], Case]) -> Self:
        return replace(self, cases=list(map(change, self.cases)))


@dataclass(frozen=True)
class ScheduledTask:
    """A task in its run. `on_done` is called once, and never by two threads at a time."""

    task: Task[Any]
    log: Path
    on_step: OnStep
    on_done: Callable[[Any], None]
