"""Runs cases: checks them, times them and records them."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from jitlap.errors import InputError, check_positive
from jitlap.host.slots import chore
from jitlap.jobs.run import copies
from jitlap.measure.context import RunContext, prepared_cache
from jitlap.packs import unpack
from jitlap.pipeline.choice import SuitePath
from jitlap.pipeline.execute import execute
from jitlap.pipeline.job import Execution, Job
from jitlap.pipeline.plan import JobPlan
from jitlap.pipeline.request import JobOptions, JobRequest
from jitlap.pipeline.task import Task
from jitlap.record.progress import CaseProgress
from jitlap.record.result import Result
from jitlap.record.run import Run


def run(suite: SuitePath = None, *, processes: int = 1, budget: float = 2.0, **options: Unpack[JobOptions]) -> Run:
    """Checks the chosen cases, and times each for `budget` seconds in each of `processes` fresh workers.

    `suite` may be a pack.
    Raises `InputError` before anything runs, and `ClusterError` without the scheduler. A case that fails is a result.
    """
    check_positive(processes=processes, budget=budget)
    return execute(RunJob(processes, budget), JobRequest(suite, **options))


@dataclass
class RunJob(Job[Run]):
    kind = "run"

    processes: int
    budget: float

    def plan(self, request: JobRequest, holds: contextlib.ExitStack) -> JobPlan:
        plan = _unpacked(request, holds) if unpack.is_pack(request.suite) else super().plan(request, holds)
        has_one_slot = len(request.lab.slots) < 2 and not (request.cluster or request.resume)
        if has_one_slot and (copied := next((case for case in plan.all_sides if case.runs_copies), None)):
            raise InputError(f"{copied.name}: copies=all runs a case on every slot at once. Give --slots, such as 2")
        return plan

    def record(self, plan: JobPlan, header: dict[str, Any]) -> Run:
        return Run(**header, arguments=list(plan.at_any_commit))

    def work(self, execution: Execution[Run]) -> None:
        execution.each_case(lambda case: Timing(case.name, case.sides, self.processes, self.budget))


@dataclass(frozen=True)
class Timing(Task[Result]):
    processes: int
    budget: float

    def do(self, context: RunContext, log: Path, on_step: Callable[[str], None]) -> Result:
        (case,) = self.cases
        measure = copies.run if case.runs_copies else RunContext.run
        return measure(context, case, log, on_step, self.processes, self.budget)

    def failed(self, results: list[Result]) -> Result:
        return results[0]

    def results(self, outcome: Result) -> Sequence[Result]:
        return [outcome]


def _unpacked(request: JobRequest, holds: contextlib.ExitStack) -> JobPlan:
    if request.cluster:
        raise InputError("a pack runs on the machine that it is given to. Leave --cluster out")
    choice, store = request.choice(takes_pack=True), request.places.artifacts
    with chore("the unpacking of a pack", CaseProgress(request.progress, str(request.suite), 0, 1)):
        chosen, packed, source = unpack.unpack(choice, request.lab.threads, prepared_cache(), store, holds)
    return replace(JobPlan.of(chosen), packed=packed, source=source)
