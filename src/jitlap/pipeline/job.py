"""What a job tells the pipeline, and what the pipeline gives it to work with."""

import contextlib
import functools
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from jitlap.errors import InputError
from jitlap.measure.model.fetching import REFUSED
from jitlap.pipeline.plan import JobPlan, PlannedCase
from jitlap.pipeline.request import JobRequest
from jitlap.pipeline.task import OnStep, Outcome, ScheduledTask, Task
from jitlap.record.job import JobRecord
from jitlap.record.progress import CaseProgress
from jitlap.record.result import Result
from jitlap.store.files import write_whole
from jitlap.store.run_folder import RunFolder
from jitlap.suite import plan

R = TypeVar("R", bound=JobRecord)


@dataclass
class Job(ABC, Generic[R]):
    """Its fields are its own options. The run's folder keeps them as JSON, and a resumed job gets them from there."""

    kind: ClassVar[str]

    def plan(self, request: JobRequest, holds: contextlib.ExitStack) -> JobPlan:
        """All its cases, of every part. What is in `holds` lasts until the job ends."""
        return JobPlan.of(plan.make(request.choice(), request.lab.threads))

    def flags(self, plan: JobPlan) -> list[str]:
        """Those that the command which does it again needs, beside the ones that choose its cases and its machines."""
        return []

    @abstractmethod
    def record(self, plan: JobPlan, header: dict[str, Any]) -> R:
        """Before any work."""

    @abstractmethod
    def work(self, execution: "Execution[R]") -> None:
        """Has the tasks done. A resumed job is called again, and `execution` then repeats none that was finished."""


@dataclass
class Execution(Generic[R]):
    request: JobRequest
    plan: JobPlan
    record: R
    folder: RunFolder
    dispatch: Callable[[Sequence[ScheduledTask]], None]
    steps: int = 0

    def each_case(self, task_of: Callable[[PlannedCase], Task[Any]]) -> None:
        """Does a task for each case that is pending, wherever there is room, and adds each outcome to the record."""
        self.each_group(lambda case: case.name, lambda cases, _: task_of(cases[0]))

    def each_group(
        self, key: Callable[[PlannedCase], Hashable], task_of: Callable[[list[PlannedCase], list[str]], Task[Any]]
    ) -> None:
        """The same, with one task for all the cases that have a key in common. It is also told their logs' names."""

        def keep(task: Task[Outcome], lines: list[CaseProgress], outcome: Outcome) -> None:
            self.folder.add(self.record, outcomes := task.split(outcome))
            for progress, own in zip(lines, outcomes, strict=True):
                progress.done(task.shown(own))

        pending, cases, scheduled = set(self.record.pending), self.plan.cases, []
        groups: dict[Hashable, list[int]] = {}
        for index, case in enumerate(cases):
            if case.name in pending:
                groups.setdefault(key(case), []).append(index)
        for group in groups.values():
            logs = [self.folder.log_path(index, cases[index].name) for index in group]
            task = task_of([cases[index] for index in group], [log.name for log in logs])
            lines = [CaseProgress(self.request.progress, cases[index].name, index, len(cases)) for index in group]
            scheduled.append(ScheduledTask(task, logs[0], _telling(lines), functools.partial(keep, task, lines)))
        self.dispatch(scheduled)
        self.record.sort(self.plan.names)

    def step(self, task: Task[Outcome], expected: int) -> Outcome:
        """The next of about `expected` tasks, each of which is chosen by the outcomes before it."""
        index, self.steps = self.steps, self.steps + 1
        log = self.folder.log_path(index, task.name)
        if not (kept := work_file(log, "json")).exists():
            progress = CaseProgress(self.request.progress, task.name, index, max(expected, self.steps))

            def keep(outcome: Outcome) -> None:
                write_whole(kept, outcome.model_dump_json())
                progress.done(task.shown(outcome))

            self.dispatch([ScheduledTask(task, log, _telling([progress]), keep)])
        return task.parse(kept.read_bytes())

    def refuse_if_idle(self, cases: Iterable[Iterable[Result]]) -> None:
        """A `git` side that has no effect on any case is bad input, though only a worker can find that out."""
        refusals = [[str(side.reason) for side in sides if side.phase == REFUSED] for sides in cases]
        if refusals and all(refusals):
            shutil.rmtree(self.folder.path, ignore_errors=True)
            raise InputError(*dict.fromkeys(reasons[0] for reasons in refusals))


def _telling(lines: Sequence[CaseProgress]) -> OnStep:
    return lambda doing, at=0: lines[at](doing)


def work_file(log: Path, suffix: str) -> Path:
    """For what the task with this log has to keep until its job ends."""
    return RunFolder(log.parents[1]).work / f"{log.stem}.{suffix}"
