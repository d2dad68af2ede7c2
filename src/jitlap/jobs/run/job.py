"""Runs cases: checks them, times them and records them."""

import contextlib
import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from jitlap.analysis import ranking
from jitlap.errors import InputError, check_positive
from jitlap.host.slots import chore
from jitlap.jobs.run import copies
from jitlap.jobs.run.contest import USUAL_BUDGET, Contest
from jitlap.measure import bounds
from jitlap.measure.context import RunContext, prepared_cache
from jitlap.measure.trial import Ended
from jitlap.packs import unpack
from jitlap.pipeline.choice import SuitePath
from jitlap.pipeline.execute import execute
from jitlap.pipeline.job import Execution, Job
from jitlap.pipeline.lab import Lab
from jitlap.pipeline.plan import JobPlan, PlannedCase
from jitlap.pipeline.request import JobOptions, JobRequest
from jitlap.pipeline.task import OnStep, Task
from jitlap.record.base import Record
from jitlap.record.case import Case, is_other_work
from jitlap.record.progress import CaseProgress
from jitlap.record.result import Result
from jitlap.record.run import Run


def run(
    suite: SuitePath = None,
    *,
    processes: int = 1,
    budget: float | None = None,
    only_time: bool = False,
    **options: Unpack[JobOptions],
) -> Run:
    """Checks the chosen cases, times each in `processes` fresh workers, and ranks those of each workload.

    A worker is timed for up to `budget` seconds. By default that is 2, or 8 where noise keeps a ranking unsure.
    With `only_time`, it counts no kernels and measures no warm start. `suite` may be a pack.
    Raises `InputError` before anything runs, and `ClusterError` without the scheduler. A case that fails is a result.
    """
    check_positive(processes=processes, budget=budget)
    return execute(RunJob(processes, budget, only_time), JobRequest(suite, **options))


@dataclass
class RunJob(Job[Run]):
    kind = "run"

    processes: int
    budget: float | None
    only_time: bool = False

    def plan(self, request: JobRequest, holds: contextlib.ExitStack) -> JobPlan:
        plan = _unpacked(request, holds) if unpack.is_pack(request.suite) else super().plan(request, holds)
        has_one_slot = len(request.lab.slots) < 2 and not (request.cluster or request.resume)
        if has_one_slot and (copied := next((case for case in plan.all_sides if case.runs_copies), None)):
            raise InputError(f"{copied.name}: copies=all runs a case on every slot at once. Give --slots, such as 2")
        return plan

    def record(self, plan: JobPlan, header: dict[str, Any]) -> Run:
        return Run(**header, arguments=list(plan.at_any_commit))

    def work(self, execution: Execution[Run]) -> None:
        def task_of(cases: list[PlannedCase], logs: list[str]) -> Task[Any]:
            if len(cases) == 1:
                return Timing(
                    cases[0].name, cases[0].sides, self.processes, self.budget or USUAL_BUDGET, not self.only_time
                )
            return Ranking(
                cases[0].name, [case.sides[0] for case in cases], logs, self.processes, self.budget, not self.only_time
            )

        lab = execution.request.lab
        execution.each_group(lambda case: _contest_of(case.sides[0], lab), task_of)


def _contest_of(case: Case, lab: Lab) -> Hashable:
    """Cases take turns if they do the same work, and one slot or one agent can be given them all."""
    if "command" in case.settings or "device" not in case.settings or case.runs_copies:
        return case.name
    keys = ("workload", "inputs", *(("device", "shard", "label") if lab.slots or lab.cluster else ()))
    work = sorted((key, own) for key, own in case.settings.items() if key.startswith("param.") or is_other_work(key))
    return repr([*map(case.settings.get, keys), work]), case.folder


@dataclass(frozen=True)
class Timing(Task[Result]):
    """A case by itself."""

    processes: int
    budget: float
    is_thorough: bool = False

    def do(self, context: RunContext, log: Path, on_step: OnStep) -> Result:
        (case,) = self.cases
        if case.runs_copies:
            return copies.run(context, case, log, on_step, self.processes, self.budget)
        return context.run(case, log, on_step, self.processes, self.budget, self.is_thorough)

    def failed(self, results: list[Result]) -> Result:
        return results[0]

    def results(self, outcome: Result) -> Sequence[Result]:
        return [outcome]

    def split(self, outcome: Result) -> Sequence[Result]:
        ranking.rank([outcome])
        return [outcome]


class Timed(Record):
    results: list[Result]


@dataclass(frozen=True)
class Ranking(Task[Timed]):
    """The cases of one workload, in turns."""

    logs: Sequence[str]
    processes: int
    budget: float | None
    is_thorough: bool

    def do(self, context: RunContext, log: Path, on_step: OnStep) -> Timed:
        with contextlib.ExitStack() as holds:
            context, trials = holds.enter_context(context.holding(self.cases, on_step)), []
            for at, (case, name) in enumerate(zip(self.cases, self.logs, strict=True)):
                telling = functools.partial(lambda at, doing: on_step(doing, at), at)
                trials.append(trial := holds.enter_context(context.trial(case, log.with_name(name), telling)))
                trial.is_thorough = self.is_thorough or bounds.need_more(case.settings)
                with contextlib.suppress(Ended):
                    trial.equip(context.builds)
            contest = Contest(trials, self.budget)
            for _ in range(self.processes):
                contest.measure()
            for trial in trials:
                trial.start_warm()
            return Timed(results=contest.results())

    def failed(self, results: list[Result]) -> Timed:
        return Timed(results=results)

    def results(self, outcome: Timed) -> Sequence[Result]:
        return outcome.results

    def split(self, outcome: Timed) -> Sequence[Result]:
        ranking.rank(outcome.results)  # only now, since an agent knows the cases by other names
        return outcome.results

    def shown(self, outcome: Result) -> Result:
        return outcome


def _unpacked(request: JobRequest, holds: contextlib.ExitStack) -> JobPlan:
    if request.cluster:
        raise InputError("a pack runs on the machine that it is given to. Leave --cluster out")
    choice, store = request.choice(takes_pack=True), request.places.artifacts
    with chore("the unpacking of a pack", CaseProgress(request.progress, str(request.suite), 0, 1)):
        chosen, packed, source = unpack.unpack(choice, request.lab.threads, prepared_cache(), store, holds)
    return replace(JobPlan.of(chosen), packed=packed, source=source)
