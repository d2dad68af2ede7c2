"""A bisection by kernels alone: a commit is bad if they differ from the good end's."""

from jitlap.jobs.bisect.record import BisectStep
from jitlap.jobs.bisect.search import Outcome, Search, at, step_of
from jitlap.jobs.replay.capture import CapturedSide, contrast, take
from jitlap.pipeline import job
from jitlap.record.kernels import Difference
from jitlap.suite.sides import CasePair

_OUTCOMES: dict[str, Outcome] = {"same": "good", "changed": "bad"}


class KernelSearch(Search):
    def _compare_ends(self, cases: list[CasePair]) -> bool:
        record, ends, results = self._record, [], []
        self._expected += len(cases) - 1
        for case in cases:
            self._case, self._taken = case, dict[str, CapturedSide]()
            ends.append(step := self._against(record.bad, record.good)[0])
            results.append({commit: taken.result for commit, taken in self._taken.items()})
            if step.outcome == "bad":
                record.case, record.differs = case.name, True
                self._keep(step)
                return True
        job.refuse_if_idle(results, self._folder)
        doubt = next((step for step in ends if step.outcome == "skipped"), None)
        record.differs = None if doubt else False
        record.reason = f"the ends cannot be compared: {doubt.reason}" if doubt else "the ends have the same kernels"
        self._keep(doubt or ends[0])
        return False

    def _test(self, commit: str) -> BisectStep:
        return self._against(commit, self._record.good)[0]

    def _confirm(self, commit: str, parent: str) -> tuple[bool, str]:
        """The parent is compiled twice, so that a compiler which differs from itself cannot frame a commit."""
        first = self._take(parent)
        del self._taken[parent]
        if (itself := contrast(first, self._take(parent))).verdict != "same":
            return False, itself.reason or "two compiles of its parent differ from each other"
        step, found = self._against(commit, parent)
        if self._keep(step).outcome == "bad":
            self._record.kernels = found
        return step.outcome == "bad", str(step.reason)

    def _against(self, commit: str, other: str) -> tuple[BisectStep, Difference]:
        found = contrast(self._take(other), self._take(commit))
        return step_of(commit, other, _OUTCOMES.get(found.verdict, "skipped"), reason=found.summary), found

    def _take(self, commit: str) -> CapturedSide:
        if commit not in self._taken:
            log, tell = self._next(commit)
            self._taken[commit] = take(self._context, at(self._case.head, commit), log, tell)
            tell(result=self._taken[commit].result)
        return self._taken[commit]
