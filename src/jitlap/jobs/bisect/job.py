"""Finds the commit that made a case slower, faster or wrong, or that changed its kernels."""

import contextlib
from dataclasses import dataclass
from typing import Any, Unpack

from jitlap.analysis.paired.verdicts import ERROR_RATE
from jitlap.errors import InputError, check_positive
from jitlap.jobs.ab.job import verdict_flags
from jitlap.jobs.ab.measurement import AbOptions
from jitlap.jobs.bisect.record import Bisection
from jitlap.jobs.bisect.search_kernels import KernelSearch
from jitlap.jobs.bisect.search_results import ResultSearch
from jitlap.pipeline.choice import SuitePath
from jitlap.pipeline.execute import execute
from jitlap.pipeline.job import Execution, Job
from jitlap.pipeline.plan import JobPlan
from jitlap.pipeline.request import JobOptions, JobRequest
from jitlap.record.metrics import COMPILE_TIME, DEFAULT_MARGIN, METRICS
from jitlap.vcs import git
from jitlap.worker.errors import suggest


def bisect(
    suite: SuitePath = None,
    *,
    good: str | None = None,
    bad: str = "HEAD",
    margin: float = DEFAULT_MARGIN,
    budget: float | None = None,
    kernels: bool = False,
    follow: str | None = None,
    compile_time: bool = False,
    **options: Unpack[JobOptions],
) -> Bisection:
    """Searches the commits from `good` to `bad`, in the repository of the working directory.

    Of several cases it follows one: the first that broke, or else the one that slowed most, or else the one that
    gained most. `follow` names the one metric to follow, in either direction, and `compile_time` stands for that
    metric. `margin` and `budget` are as in `ab`, for each step.
    `culprit` is set only for a commit that was confirmed against its parent.
    With `kernels`, nothing is timed, and a commit is bad if its kernels differ from the good end's.
    Only a bisection that is resumed needs no `good`.
    """
    check_positive(margin=margin, budget=budget)
    if given := [name for name in ("slots", "part", "cluster") if options.get(name)]:
        raise InputError(f"a bisection takes its steps one by one, on this machine. Leave `{given[0]}` out")
    if "git" in (options.get("settings") or {}):
        raise InputError("--set: bisect chooses git itself. Give the ends as --good and --bad")
    if kernels + compile_time + bool(follow) > 1:
        raise InputError("--kernels, --compile-time and --follow each say what to follow. Keep one")
    follow = COMPILE_TIME if compile_time else follow
    return execute(BisectJob(good, bad, margin, budget, kernels, follow), JobRequest(suite, **options))


@dataclass
class BisectJob(Job[Bisection]):
    """Planning turns its ends into commits."""

    kind = "bisect"

    good: str | None
    bad: str
    margin: float
    budget: float | None
    kernels: bool
    follow: str | None = None

    def plan(self, request: JobRequest, holds: contextlib.ExitStack) -> JobPlan:
        if (good := self.good) is None:
            raise InputError("--good is missing. Give a commit from before the change")
        bad = self.bad
        plan = JobPlan.paired(request.choice(), request.lab.threads, {"git": good}, {"git": bad}, ("--good", "--bad"))
        has_command = any("command" in case.settings for case in plan.all_sides)
        if self.follow and not has_command and self.follow.rpartition(".")[2] not in METRICS:
            raise InputError(f"--follow: {self.follow!r} is no metric of a model. {suggest(self.follow, METRICS)}")
        try:
            self.good, self.bad = git.commit(good), git.commit(bad)
        except ValueError:
            raise InputError("--good and --bad take commits, not the working tree. Commit your changes first") from None
        if not git.between(self.good, self.bad):
            raise InputError(f"--bad {bad} has no commit that --good {good} lacks. Give the older one as --good")
        return plan

    def flags(self, plan: JobPlan) -> list[str]:
        flags = ["--good", str(self.good)[:12], "--bad", self.bad[:12], *verdict_flags(self.margin, self.budget)]
        flags += ["--follow", self.follow] if self.follow else []
        return [*flags, "--kernels"] if self.kernels else flags

    def record(self, plan: JobPlan, header: dict[str, Any]) -> Bisection:
        del header["pending"]  # its steps are not known beforehand
        return Bisection(**header, good=str(self.good), bad=self.bad, reason="it was interrupted")

    def work(self, execution: Execution[Bisection]) -> None:
        options = AbOptions(self.margin, ERROR_RATE / len(execution.plan.cases), self.budget, only=self.follow)
        (KernelSearch(execution) if self.kernels else ResultSearch(execution, options)).run()
