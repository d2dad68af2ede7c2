"""What every bisection does: halve the commits, and confirm the last one against its parent."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from jitlap.jobs.bisect.record import Bisection, BisectStep
from jitlap.jobs.bisect.suspects import Suspects
from jitlap.measure.context import RunContext
from jitlap.pipeline import job
from jitlap.record.case import Case
from jitlap.record.progress import Progress
from jitlap.store.run_folder import RunFolder
from jitlap.suite.sides import CasePair
from jitlap.vcs import git

Outcome = Literal["good", "bad", "skipped"]


class Search(ABC):
    def __init__(
        self,
        context: RunContext,
        folder: RunFolder,
        record: Bisection,
        commits: dict[str, list[str]],
        progress: Progress | None,
    ) -> None:
        self._context, self._folder, self._record, self._commits = context, folder, record, commits
        self._progress = progress
        self._tests, self._expected = 0, math.ceil(math.log2(len(commits))) + 1

    def run(self, cases: list[CasePair]) -> None:
        self._expected += len(cases)
        if self._compare_ends(cases):
            self._narrow()

    @abstractmethod
    def _compare_ends(self, cases: list[CasePair]) -> bool:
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

    def _next(self, commit: str) -> tuple[Path, job.Teller]:
        index, self._tests = self._tests, self._tests + 1
        tell = job.teller(self._progress, commit[:10], index, max(self._expected, self._tests))
        return self._folder.log_path(index, commit[:10]), tell

    def _keep(self, step: BisectStep) -> BisectStep:
        self._record.steps.append(step)
        self._folder.save(self._record)
        return step


def step_of(commit: str, against: str | None, outcome: Outcome, **found: Any) -> BisectStep:
    subject = git.subjects([commit]).get(commit, "")
    return BisectStep(commit=commit, subject=subject, against=against, outcome=outcome, **found)


def at(case: Case, commit: str) -> Case:
    return replace(case, settings=case.settings | {"git": commit})
