"""A bisection by what a case does: how fast it is, or how it fails.

For speed, a commit is bad if it has moved from the good end by half of the whole change. For a failure, it is bad if it
fails in the same way, paths and figures aside. To be the culprit, the last one must move the same way against its
parent by at least a quarter of the whole change, or fail four times out of four while its parent passes each time.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from jitlap.analysis.paired.verdicts import ERROR_RATE
from jitlap.jobs.ab.job import Comparing
from jitlap.jobs.ab.measurement import AbOptions
from jitlap.jobs.bisect.record import Bisection, BisectStep
from jitlap.jobs.bisect.search import CommitOutcome, Search, at, step_of
from jitlap.jobs.run.job import Timing
from jitlap.pipeline.job import Execution
from jitlap.pipeline.plan import PlannedCase
from jitlap.record.comparison import Comparison, Sides
from jitlap.record.metrics import is_exact
from jitlap.record.result import FAILURES, RAN

_DECIDED = ("slower", "same", "faster")
_NOT_BUILT = ("checkout", "setup")
_CHECK_S = 0.05
_CONFIRMATIONS = 4  # a failure that comes and goes passes each one at most a quarter of the time
_LEAST_SHARE = 0.25  # of the change between the ends, for one commit to be blamed


class ResultSearch(Search):
    def __init__(self, execution: Execution[Bisection], options: AbOptions) -> None:
        super().__init__(execution)
        self._options = options

    def _compare_ends(self, cases: Sequence[PlannedCase]) -> bool:
        record = self._record
        ends = [(case, *self._compare(case, record.bad, record.good, self._options)) for case in cases]
        self._execution.refuse_if_idle(sides.results.values() for _, sides, _ in ends)
        broke = [(case, sides, rows[0]) for case, sides, rows in ends if _has_broken(sides)]
        judged = [(case, sides, row) for case, sides, rows in ends for row in rows]
        moved = [end for end in judged if end[2].verdict == "slower"]
        moved = moved or [end for end in judged if end[2].verdict == "faster" and end[2].primary]
        if not broke and not moved:
            row = next((r for _, _, rows in ends for r in rows if r.primary and r.verdict not in _DECIDED), None)
            record.differs = None if row else False
            record.reason = (
                f"the ends cannot be told apart: {row.reason}"
                if row
                else f"the ends have the same {self._options.only or 'speed'}"
            )
            if row and row.verdict == "broken":
                record.reason = f"the ends cannot be compared: {row.reason}"
            self._keep(_step(record.bad, record.good, "skipped" if row else "good", row or ends[0][2][0]))
            return False
        case, sides, row = broke[0] if broke else max(moved, key=lambda end: (end[2].primary, _size(end[2])))
        record.case, record.differs = case.name, bool(broke) or row.verdict == "slower"
        self._keep(_step(record.bad, record.good, "bad", row))
        self._case, self._row, self._failure = case, row, sides.head if broke else None
        return True

    def _test(self, commit: str) -> BisectStep:
        # Splitting at half the change is quicker to decide, and steps over small changes along the way.
        halfway = max(self._options.margin, math.expm1(_size(self._row) / 2))
        return self._check(commit) if self._failure else self._time(commit, self._record.good, halfway)

    def _confirm(self, commit: str, parent: str) -> tuple[bool, str]:
        return (self._confirm_failure if self._failure else self._confirm_slowdown)(commit, parent)

    def _confirm_failure(self, commit: str, parent: str) -> tuple[bool, str]:
        for _ in range(_CONFIRMATIONS):
            before, after = self._check(parent), self._check(commit)
            if not (is_confirmed := (before.outcome, after.outcome) == ("good", "bad")):
                break
        for step in (before, after):
            self._keep(step)
        finding = str(after.reason) if is_confirmed else f"it was {after.outcome}, and its parent {before.outcome}"
        return is_confirmed, finding

    def _confirm_slowdown(self, commit: str, parent: str) -> tuple[bool, str]:
        step = self._keep(self._time(commit, parent, self._options.margin))
        row, whole = step.comparison, self._row
        assert row is not None
        if not row.ratio or not whole.ratio:
            return step.outcome == "bad", f"{whole.metric}: {row.reason or row.verdict}"
        finding = f"{whole.metric} is {row.ratio:.3f} times its parent's, of {whole.ratio:.3f} between the ends"
        return step.outcome == "bad" and _size(row) >= _LEAST_SHARE * _size(whole), finding

    def _time(self, commit: str, against: str, margin: float) -> BisectStep:
        options = replace(self._options, margin=margin, error_rate=ERROR_RATE, only=self._row.metric)
        (row,) = self._compare(self._case, commit, against, options)[1]
        if row.verdict not in _DECIDED:
            return _step(commit, against, "skipped", row)
        is_large = not (row.ratio and self._row.ratio) or _size(row) >= _LEAST_SHARE * _size(self._row)
        is_bad = row.verdict == self._row.verdict and (is_large or not is_exact(row.metric))
        return _step(commit, against, "bad" if is_bad else "good", row)

    def _check(self, commit: str) -> BisectStep:
        assert self._failure is not None
        result = self._do(Timing(commit[:10], [at(self._case.sides[-1], commit)], 1, _CHECK_S))
        if result.status in RAN:
            return step_of(commit, None, "good")
        outcome: CommitOutcome = "bad" if result.symptom == self._failure.symptom else "skipped"
        return step_of(commit, None, outcome, reason=f"{result.status}: {result.reason}")

    def _compare(
        self, case: PlannedCase, commit: str, against: str, options: AbOptions
    ) -> tuple[Sides, list[Comparison]]:
        base, head = case.sides
        compared = self._do(Comparing(commit[:10], [at(base, against), at(head, commit)], options))
        for row in compared.rows:
            row.case = case.name
        return compared.sides, compared.rows


def _step(commit: str, against: str, outcome: CommitOutcome, row: Comparison) -> BisectStep:
    return step_of(commit, against, outcome, reason=row.reason, comparison=row)


def _size(row: Comparison) -> float:
    return abs(math.log(row.ratio or 1))


def _has_broken(sides: Sides) -> bool:
    base, head = sides.results.values()
    return base.status in RAN and head.status in FAILURES and head.phase not in _NOT_BUILT
