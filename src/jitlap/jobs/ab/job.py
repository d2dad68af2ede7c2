"""Says whether a change made each case slower."""

import contextlib
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from jitlap.analysis.paired.verdicts import ERROR_RATE
from jitlap.errors import check_positive
from jitlap.jobs.ab.explain import explain
from jitlap.jobs.ab.measurement import AbOptions, broken, measure_sides
from jitlap.jobs.ab.record import Ab, ComparedCase
from jitlap.measure.context import RunContext
from jitlap.pipeline.choice import SuitePath
from jitlap.pipeline.execute import execute
from jitlap.pipeline.job import Execution, Job
from jitlap.pipeline.plan import JobPlan, PlannedCase
from jitlap.pipeline.request import JobOptions, JobRequest
from jitlap.pipeline.task import Task
from jitlap.record.comparison import Comparison, Sides
from jitlap.record.metrics import DEFAULT_MARGIN
from jitlap.record.result import Result
from jitlap.suite import sides
from jitlap.suite.sides import CasePair, Side


def ab(
    suite: SuitePath = None,
    *,
    base: Side | None = None,
    head: Side | None = None,
    margin: float = DEFAULT_MARGIN,
    budget: float | None = None,
    compile_time: bool = False,
    explain: bool = False,
    **options: Unpack[JobOptions],
) -> Ab:
    """Compares each chosen case under the settings in `base` with the same under those in `head`.

    A change within `margin` counts as none. A case is measured until its answer is known or `budget` seconds are
    spent: by default 60, or five pairs if those take longer. With `compile_time`, every process compiles cold and
    that gets a verdict too. Without it, that happens only where the first compiles are far apart.
    `explain` says where each change came from: the kernels, the host's functions, or the phases of compiling.
    With neither side, in a CI job of a pull request, the base is its merge base.
    """
    check_positive(margin=margin, budget=budget)
    return execute(AbJob(margin, budget, compile_time, explain), JobRequest(suite, (base, head), **options))


@dataclass
class AbJob(Job[Ab]):
    kind = "ab"

    margin: float
    budget: float | None
    compile_time: bool
    explain: bool

    def plan(self, request: JobRequest, holds: contextlib.ExitStack) -> JobPlan:
        base, head = request.sides
        return JobPlan.paired(request.choice(), request.lab.threads, sides.of_pull_request(base, head), head or {})

    def flags(self, plan: JobPlan) -> list[str]:
        switches = {"--compile-time": self.compile_time, "--explain": self.explain}
        given = [flag for flag, is_on in switches.items() if is_on]
        return [*plan.side_arguments, *verdict_flags(self.margin, self.budget), *given]

    def record(self, plan: JobPlan, header: dict[str, Any]) -> Ab:
        return Ab(**header, base=plan.sides[0], head=plan.sides[1], error_rate=ERROR_RATE)

    def work(self, execution: Execution[Ab]) -> None:
        record, plan, memory = execution.record, execution.plan, execution.request.max_memory
        in_all_parts = sum(map(len, record.part.shares)) if record.part else len(plan.cases)
        options = AbOptions(self.margin, ERROR_RATE / in_all_parts, self.budget, self.compile_time)
        flags = [*self.flags(plan), *(["--max-memory", f"{memory}B"] if memory else [])]

        def task(case: PlannedCase) -> Comparing:
            again = shlex.join(["jitlap", "ab", *case.arguments, *flags])
            return Comparing(case.name, case.sides, options, self.explain, again)

        execution.each_case(task)
        execution.refuse_if_idle(case.results.values() for case in record.cases)


@dataclass(frozen=True)
class Comparing(Task[ComparedCase]):
    options: AbOptions
    explains: bool = False
    reproduce: str | None = None

    def do(self, context: RunContext, log: Path, on_step: Callable[[str], None]) -> ComparedCase:
        pair = CasePair(self.name, self.cases[0], self.cases[1], [], "")
        measured, rows = measure_sides(context, pair, self.options, log, on_step)
        if self.explains and any(row.verdict in ("slower", "faster") for row in rows):
            explain(context, pair, measured, rows, log, on_step)
        return self._outcome(measured, rows)

    def failed(self, results: list[Result]) -> ComparedCase:
        base, head = results
        return self._outcome(
            Sides(case=self.name, base=base, head=head), [broken(self.name, self.options, str(head.reason))]
        )

    def results(self, outcome: ComparedCase) -> Sequence[Result]:
        return [outcome.sides.base, outcome.sides.head]

    def shown(self, outcome: ComparedCase) -> Comparison:
        return outcome.rows[0]

    def _outcome(self, measured: Sides, rows: list[Comparison]) -> ComparedCase:
        for row in rows:
            if row.verdict in ("slower", "faster", "broken"):
                row.reproduce = self.reproduce
        return ComparedCase(case=self.name, sides=measured, rows=rows)


def verdict_flags(margin: float, budget: float | None) -> list[str]:
    flags = [] if margin == DEFAULT_MARGIN else ["--margin", f"{margin * 100:g}%"]
    return [*flags, "--budget", f"{budget:g}"] if budget else flags
