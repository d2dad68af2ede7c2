"""Finds the commit that made a case slower or wrong."""

import math
import re
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from jitlap.analysis.bisecting import Suspects
from jitlap.analysis.verdicts import ERROR_RATE
from jitlap.api import job
from jitlap.api.ab import DEFAULT_MARGIN, refuse_if_idle
from jitlap.api.choice import Names, SuitePath, choice
from jitlap.record.ab import Comparison, Sides
from jitlap.record.bisection import Bisection, BisectStep
from jitlap.record.case import Case
from jitlap.record.progress import Progress
from jitlap.record.result import FAILURES, RAN, Result
from jitlap.runner.bench import Bench
from jitlap.runner.compare import Terms, compare
from jitlap.runner.folder import RunFolder
from jitlap.runner.limits import usable_cores
from jitlap.suite import git
from jitlap.suite import sides as siding
from jitlap.suite.flags import Given
from jitlap.suite.sides import Matchup
from jitlap.text.errors import InputError

Outcome = Literal["good", "bad", "skipped"]

_OUTCOMES: dict[str, Outcome] = {"slower": "bad", "same": "good", "faster": "good"}
_NOT_BUILT = ("checkout", "setup")
_CHECK_S = 0.05
_CONFIRMATIONS = 4  # a failure that comes and goes passes each one at most a quarter of the time
_LEAST_SHARE = 0.25  # of the change between the ends, for one commit to be blamed
_INCIDENTAL = re.compile(r"\. Log: .*|\S*/\S*|(?<!status )(?<!\d)[-+]?\d[\w.,+-]*|\b[0-9a-f]{7,}\b", re.DOTALL)


def bisect(
    suite: SuitePath = None,
    *,
    good: str,
    bad: str = "HEAD",
    workloads: Names = (),
    backends: Names = (),
    settings: Given | None = None,
    keywords: Names = (),
    margin: float = DEFAULT_MARGIN,
    budget: float | None = None,
    max_memory: int | None = None,
    pass_env: Names = (),
    progress: Progress | None = None,
) -> Bisection:
    """Searches the commits from `good` to `bad`, in the repository of the working directory.

    Of several cases it follows one: the first that broke, or else the one that slowed most. `margin` and `budget`
    are as in `ab`, for each step. `culprit` is set only for a commit that was confirmed against its parent.
    """
    job.check_positive(margin=margin, budget=budget, max_memory=max_memory)
    if "git" in (settings or {}):
        raise InputError("--set: bisect chooses git itself. Give the ends as --good and --bad")
    chosen = choice(suite, workloads, backends, settings, keywords, pass_env)
    plan = siding.make(chosen, usable_cores(), {"git": good}, {"git": bad}, ("--good", "--bad"))
    try:
        first, last = git.commit(good), git.commit(bad)
    except ValueError:
        raise InputError("--good and --bad take commits, not the working tree. Commit your changes first") from None
    if not (commits := git.between(first, last)):
        raise InputError(f"--bad {bad} has no commit that --good {good} lacks. Give the older one as --good")
    cache, folder = job.cache(), RunFolder.create()
    record = Bisection(**job.header(folder, plan.suite, plan.pass_env), good=first, bad=last)
    try:
        with Bench.open(cache, plan.pass_env, max_memory) as bench:
            terms = Terms(margin, ERROR_RATE / len(plan.cases), budget)
            _Search(bench, folder, record, commits, terms, progress).run(plan.cases)
    except KeyboardInterrupt:
        record.reason = "it was interrupted"
        folder.save(record)
        raise job.Interrupted(record) from None
    record.finished = datetime.now(UTC)
    folder.save(record)
    return record


class _Search:
    def __init__(
        self,
        bench: Bench,
        folder: RunFolder,
        record: Bisection,
        commits: dict[str, list[str]],
        terms: Terms,
        progress: Progress | None,
    ) -> None:
        self._bench, self._folder, self._record, self._commits = bench, folder, record, commits
        self._terms, self._progress = terms, progress
        self._tests, self._expected = 0, math.ceil(math.log2(len(commits))) + 1

    def run(self, cases: list[Matchup]) -> None:
        record = self._record
        self._expected += len(cases)
        ends = [(case, *self._compare(case, record.bad, record.good, self._terms)) for case in cases]
        refuse_if_idle([sides for _, sides, _ in ends], self._folder)
        broke = [(case, sides, rows[0]) for case, sides, rows in ends if _has_broken(sides)]
        slower = [(case, sides, row) for case, sides, rows in ends for row in rows if row.verdict == "slower"]
        if not broke and not slower:
            row = next((r for _, _, rows in ends for r in rows if r.primary and r.verdict not in _OUTCOMES), None)
            record.differs = None if row else False
            record.reason = f"the ends cannot be told apart: {row.reason}" if row else "the bad end is no slower"
            if row and row.verdict == "broken":
                record.reason = f"the ends cannot be compared: {row.reason}"
            self._keep(_step(record.bad, record.good, "skipped" if row else "good", row or ends[0][2][0]))
            return
        case, sides, row = broke[0] if broke else max(slower, key=lambda end: (end[2].primary, _size(end[2])))
        record.case, record.differs = case.name, True
        self._keep(_step(record.bad, record.good, "bad", row))
        self._case, self._row, self._symptom = case, row, sides.head if broke else None
        self._narrow()

    def _narrow(self) -> None:
        record, suspects = self._record, Suspects(self._commits)
        # Splitting at half the change is quicker to decide, and steps over small changes along the way.
        halfway = max(self._terms.margin, math.expm1(_size(self._row) / 2))
        while commit := suspects.next():
            step = self._check(commit) if self._symptom else self._time(commit, record.good, halfway)
            outcome = self._keep(step).outcome
            suspects.mark(commit, None if outcome == "skipped" else outcome == "bad")
        *skipped, last = record.suspects = suspects.left
        if skipped:
            record.reason = f"it is one of {len(skipped) + 1} commits, because {len(skipped)} could not be judged"
            return
        if not self._commits[last]:
            record.reason = f"the search ended at {last[:10]}, which has no parent here. Deepen the clone"
            return
        confirm = self._confirm_failure if self._symptom else self._confirm_slowdown
        is_confirmed, finding = confirm(last, self._commits[last][0])
        if is_confirmed:
            record.culprit, record.reason = last, finding
        else:
            record.suspects = []
            record.reason = (
                f"the search ended at {last[:10]}, but a test against its parent did not confirm it: {finding}. "
                "The change may be spread over several commits, or come and go"
            )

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
        result = self._bench.run(_at(self._case.head, commit), log, tell, 1, _CHECK_S)
        tell(result=result)
        if result.status in RAN:
            return _step(commit, None, "good", None)
        outcome: Outcome = "bad" if _way(result) == _way(self._symptom) else "skipped"
        return _step(commit, None, outcome, None, f"{result.status}: {result.reason}")

    def _compare(self, case: Matchup, commit: str, against: str, terms: Terms) -> tuple[Sides, list[Comparison]]:
        log, tell = self._next(commit)
        matchup = replace(case, base=_at(case.base, against), head=_at(case.head, commit))
        sides, rows = compare(self._bench, matchup, terms, log, tell)
        tell(comparison=rows[0])
        return sides, rows

    def _next(self, commit: str) -> tuple[Path, job.Teller]:
        index, self._tests = self._tests, self._tests + 1
        tell = job.teller(self._progress, commit[:10], index, max(self._expected, self._tests))
        return self._folder.log_path(index, commit[:10]), tell

    def _keep(self, step: BisectStep) -> BisectStep:
        self._record.steps.append(step)
        self._folder.save(self._record)
        return step


def _step(
    commit: str, against: str | None, outcome: Outcome, row: Comparison | None, reason: str | None = None
) -> BisectStep:
    return BisectStep(
        commit=commit,
        subject=git.subject(commit),
        against=against,
        outcome=outcome,
        reason=row.reason if row else reason,
        comparison=row,
    )


def _at(case: Case, commit: str) -> Case:
    return replace(case, settings=case.settings | {"git": commit})


def _size(row: Comparison) -> float:
    return abs(math.log(row.ratio or 1))


def _has_broken(sides: Sides) -> bool:
    base, head = sides.results.values()
    return base.status in RAN and head.status in FAILURES and head.phase not in _NOT_BUILT


def _way(result: Result) -> tuple[object, ...]:
    """How it failed, without the paths and figures. A commit that fails in another way says nothing of this failure."""
    is_wrong_model = result.status == "wrong" and result.accuracy is not None  # one bug can give any sort of error
    return result.status, result.phase, is_wrong_model or _INCIDENTAL.sub("", result.reason or "").split()
