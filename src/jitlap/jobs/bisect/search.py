"""What every bisection does: halve the commits, and confirm the last one against its parent."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from jitlap.jobs.bisect.record import Bisection, BisectStep
from jitlap.jobs.bisect.suspects import Suspects
from jitlap.pipeline.job import Execution
from jitlap.pipeline.plan import PlannedCase
from jitlap.pipeline.task import Outcome, Task
from jitlap.record.case import Case
from jitlap.vcs import git

CommitOutcome = Literal["good", "bad", "skipped"]


class Search(ABC):
    """A resumed search starts over, and gets the outcomes that it had from its folder, in the same order."""

    def __init__(self, execution: Execution[Bisection]) -> None:
        self._execution, self._record = execution, execution.record
        self._commits = git.between(self._record.good, self._record.bad)
        self._expected = math.ceil(math.log2(len(self._commits))) + 1 + len(execution.plan.cases)

    def run(self) -> None:
        self._record.steps = []
        if self._compare_ends(self._execution.plan.cases):
            self._narrow()

    @abstractmethod
    def _compare_ends(self, cases: Sequence[PlannedCase]) -> bool:
        """Picks the case to follow, or else says in the record why there is none."""

    @abstractmethod
    def _test(self, commit: str) -> BisectStep: ...

    @abstractmethod
    def _confirm(self, commit: str, parent: str) -> tuple[bool, str]:
        """Also what was found."""

    def _narrow(self) -> None:
        record, suspects = self._record, Suspects(self._commits)
        while commit := suspects.next():
            outcome = self._keep(self._test(commit)).outcome
            suspects.mark(commit, None if outcome == "skipped" else outcome == "bad")
        *skipped, last = record.suspects = suspects.left
        if skipped:
            record.reason = f"it is one of {len(skipped) + 1} commits, because {len(skipped)} could not be judged"
            return
        if not self._commits[last]:
            record.reason = f"the search ended at {last[:10]}, which has no parent here. Deepen the clone"
            return
        is_confirmed, finding = self._confirm(last, self._commits[last][0])
        if is_confirmed:
            record.culprit, record.reason = last, finding
        else:
            record.suspects = []
            record.reason = (
                f"the search ended at {last[:10]}, but a test against its parent did not confirm it: {finding}. "
                "The change may be spread over several commits, or come and go"
            )

    def _do(self, task: Task[Outcome]) -> Outcome:
        return self._execution.step(task, self._expected)

    def _keep(self, step: BisectStep) -> BisectStep:
        self._record.steps.append(step)
        self._execution.folder.save(self._record)
        return step


def step_of(commit: str, against: str | None, outcome: CommitOutcome, **details: Any) -> BisectStep:
    subject = git.subjects([commit]).get(commit, "")
    return BisectStep(commit=commit, subject=subject, against=against, outcome=outcome, **details)


def at(case: Case, commit: str) -> Case:
    return replace(case, settings=case.settings | {"git": commit}, carried=None)
