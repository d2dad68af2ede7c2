"""A bisection by what a case does: how fast it is, or how it fails."""

import math
import re
from dataclasses import replace
from typing import Any

from jitlap.analysis.paired.verdicts import ERROR_RATE
from jitlap.jobs.ab.measurement import AbOptions, measure_sides
from jitlap.jobs.bisect.record import BisectStep
from jitlap.jobs.bisect.search import Outcome, Search, at, step_of
from jitlap.pipeline import job
from jitlap.record.ab import Comparison, Sides
from jitlap.record.result import FAILURES, RAN, Result
from jitlap.suite.sides import CasePair

_OUTCOMES: dict[str, Outcome] = {"slower": "bad", "same": "good", "faster": "good"}
_NOT_BUILT = ("checkout", "setup")
_CHECK_S = 0.05
_CONFIRMATIONS = 4  # a failure that comes and goes passes each one at most a quarter of the time
_LEAST_SHARE = 0.25  # of the change between the ends, for one commit to be blamed
_INCIDENTAL = re.compile(r"\. Log: .*|\S*/\S*|(?<!status )(?<!\d)[-+]?\d[\w.,+-]*|\b[0-9a-f]{7,}\b", re.DOTALL)


class ResultSearch(Search):
    def __init__(self, terms: AbOptions, *common: Any) -> None:
        super().__init__(*common)
        self._terms = terms

    def _compare_ends(self, cases: list[CasePair]) -> bool:
        record = self._record
        ends = [(case, *self._compare(case, record.bad, record.good, self._terms)) for case in cases]
        job.refuse_if_idle([sides.results for _, sides, _ in ends], self._folder)
        broke = [(case, sides, rows[0]) for case, sides, rows in ends if _has_broken(sides)]
        slower = [(case, sides, row) for case, sides, rows in ends for row in rows if row.verdict == "slower"]
        if not broke and not slower:
            row = next((r for _, _, rows in ends for r in rows if r.primary and r.verdict not in _OUTCOMES), None)
            record.differs = None if row else False
            record.reason = f"the ends cannot be told apart: {row.reason}" if row else "the bad end is no slower"
            if row and row.verdict == "broken":
                record.reason = f"the ends cannot be compared: {row.reason}"
            self._keep(_step(record.bad, record.good, "skipped" if row else "good", row or ends[0][2][0]))
            return False
        case, sides, row = broke[0] if broke else max(slower, key=lambda end: (end[2].primary, _size(end[2])))
        record.case, record.differs = case.name, True
        self._keep(_step(record.bad, record.good, "bad", row))
        self._case, self._row, self._symptom = case, row, sides.head if broke else None
        return True

    def _test(self, commit: str) -> BisectStep:
        # Splitting at half the change is quicker to decide, and steps over small changes along the way.
        halfway = max(self._terms.margin, math.expm1(_size(self._row) / 2))
        return self._check(commit) if self._symptom else self._time(commit, self._record.good, halfway)

    def _confirm(self, commit: str, parent: str) -> tuple[bool, str]:
        return (self._confirm_failure if self._symptom else self._confirm_slowdown)(commit, parent)

    def _confirm_failure(self, commit: str, parent: str) -> tuple[bool, str]:
        for _ in range(_CONFIRMATIONS):
            before, after = self._check(parent), self._check(commit)
            if not (is_confirmed := (before.outcome, after.outcome) == ("good", "bad")):
                break
        for step in (before, after):
            self._keep(step)
        found = str(after.reason) if is_confirmed else f"it was {after.outcome}, and its parent {before.outcome}"
        return is_confirmed, found

    def _confirm_slowdown(self, commit: str, parent: str) -> tuple[bool, str]:
        step = self._keep(self._time(commit, parent, self._terms.margin))
        row, whole = step.comparison, self._row
        assert row is not None
        if not row.ratio or not whole.ratio:
            return step.outcome == "bad", f"{whole.metric}: {row.reason or row.verdict}"
        found = f"{whole.metric} is {row.ratio:.3f} times its parent's, of {whole.ratio:.3f} between the ends"
        return step.outcome == "bad" and _size(row) >= _LEAST_SHARE * _size(whole), found

    def _time(self, commit: str, against: str, margin: float) -> BisectStep:
        terms = replace(self._terms, margin=margin, error_rate=ERROR_RATE, only=self._row.metric)
        (row,) = self._compare(self._case, commit, against, terms)[1]
        return _step(commit, against, _OUTCOMES.get(row.verdict, "skipped"), row)

    def _check(self, commit: str) -> BisectStep:
        assert self._symptom is not None
        log, tell = self._next(commit)
        result = self._context.run(at(self._case.head, commit), log, tell, 1, _CHECK_S)
        tell(result=result)
        if result.status in RAN:
            return step_of(commit, None, "good")
        outcome: Outcome = "bad" if _way(result) == _way(self._symptom) else "skipped"
        return step_of(commit, None, outcome, reason=f"{result.status}: {result.reason}")

    def _compare(self, case: CasePair, commit: str, against: str, terms: AbOptions) -> tuple[Sides, list[Comparison]]:
        log, tell = self._next(commit)
        pair = replace(case, base=at(case.base, against), head=at(case.head, commit))
        sides, rows = measure_sides(self._context, pair, terms, log, tell)
        tell(comparison=rows[0])
        return sides, rows


def _step(commit: str, against: str, outcome: Outcome, row: Comparison) -> BisectStep:
    return step_of(commit, against, outcome, reason=row.reason, comparison=row)


def _size(row: Comparison) -> float:
    return abs(math.log(row.ratio or 1))


def _has_broken(sides: Sides) -> bool:
    base, head = sides.results.values()
    return base.status in RAN and head.status in FAILURES and head.phase not in _NOT_BUILT


def _way(result: Result) -> tuple[object, ...]:
    """How it failed, without the paths and figures. A commit that fails in another way says nothing of this failure."""
    is_wrong_model = result.status == "wrong" and result.accuracy is not None  # one bug can give any sort of error
    return result.status, result.phase, is_wrong_model or _INCIDENTAL.sub("", result.reason or "").split()
