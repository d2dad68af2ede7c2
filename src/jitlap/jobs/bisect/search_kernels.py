"""A bisection by kernels alone: a commit is bad if they differ from the good end's."""

from collections.abc import Callable, Sequence
from pathlib import Path

from jitlap.jobs.bisect.record import BisectStep
from jitlap.jobs.bisect.search import CommitOutcome, Search, at, step_of
from jitlap.jobs.replay.capture import CapturedSide, contrast, keep_sources, take
from jitlap.measure.context import RunContext
from jitlap.pipeline.plan import PlannedCase
from jitlap.pipeline.task import Task
from jitlap.record.kernel_reference import SavedCase
from jitlap.record.kernels import Difference
from jitlap.record.result import Result

_OUTCOMES: dict[str, CommitOutcome] = {"same": "good", "changed": "bad"}


class KernelSearch(Search):
    def _compare_ends(self, cases: Sequence[PlannedCase]) -> bool:
        record, ends, results = self._record, [], []
        self._expected += len(cases) - 1
        for case in cases:
            self._case, self._captures = case, dict[str, CapturedSide]()
            ends.append(step := self._against(record.bad, record.good)[0])
            results.append([side.result for side in self._captures.values()])
            if step.outcome == "bad":
                record.case, record.differs = case.name, True
                self._keep(step)
                return True
        self._execution.refuse_if_idle(results)
        doubt = next((step for step in ends if step.outcome == "skipped"), None)
        record.differs = None if doubt else False
        record.reason = f"the ends cannot be compared: {doubt.reason}" if doubt else "the ends have the same kernels"
        self._keep(doubt or ends[0])
        return False

    def _test(self, commit: str) -> BisectStep:
        return self._against(commit, self._record.good)[0]

    def _confirm(self, commit: str, parent: str) -> tuple[bool, str]:
        """The parent is compiled twice, so that a compiler which differs from itself cannot frame a commit."""
        first = self._captured(parent)
        del self._captures[parent]
        if (itself := contrast(first, self._captured(parent))).verdict != "same":
            return False, itself.reason or "two compiles of its parent differ from each other"
        step, difference = self._against(commit, parent)
        if self._keep(step).outcome == "bad":
            keep_sources(difference, self._execution.folder.log_path(0, "culprit"))
            self._record.kernels = difference
        return step.outcome == "bad", str(step.reason)

    def _against(self, commit: str, other: str) -> tuple[BisectStep, Difference]:
        difference = contrast(self._captured(other), self._captured(commit))
        return step_of(
            commit, other, _OUTCOMES.get(difference.verdict, "skipped"), reason=difference.summary
        ), difference

    def _captured(self, commit: str) -> CapturedSide:
        def compile_it() -> CapturedSide:
            side = self._do(task)
            return CapturedSide(side.result, side.capture, compile_it)

        task = _Capturing(commit[:10], [at(self._case.sides[-1], commit)])
        if commit not in self._captures:
            self._captures[commit] = compile_it()
        return self._captures[commit]


class _Capturing(Task[SavedCase]):
    def do(self, context: RunContext, log: Path, on_step: Callable[[str], None]) -> SavedCase:
        side = take(context, self.cases[0], log, on_step)
        return SavedCase(key=self.name, result=side.result, capture=side.capture)

    def failed(self, results: list[Result]) -> SavedCase:
        return SavedCase(key=self.name, result=results[0], capture=None)

    def results(self, outcome: SavedCase) -> Sequence[Result]:
        return [outcome.result]
