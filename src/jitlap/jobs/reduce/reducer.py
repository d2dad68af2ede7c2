"""Takes one stage's fault to its fewest ops, its smallest tensors and its pass. docs/reducing.md has the method."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from jitlap.analysis import reduction
from jitlap.analysis.reduction import OpSearch
from jitlap.jobs.reduce.candidates import Candidate, Candidates, OutOfTime
from jitlap.jobs.reduce.record import CurvePoint, GuiltyOp, Reduced
from jitlap.record.case import Value
from jitlap.suite import registry

if TYPE_CHECKING:
    from jitlap.bundle.cutting.cutter import ListedOp

TRIES = 6
"""Of a fault that comes and goes. One that shows half the time is then missed once in 64."""

_MOST_SHRINKS = 8
_MANY_OPS, _BARELY = 8, 4  # a piece with that many ops, and under that many times its limit, has built its error up
_CURVE_POINTS = 12


class Reducer:
    """It writes what it finds into `case` as it goes. `best` always fails."""

    def __init__(self, candidates: Candidates, ops: Sequence["ListedOp"], case: Reduced) -> None:
        self._candidates, self._listed, self._case = candidates, ops, case
        self.best = self._whole = Candidate(tuple(range(len(ops))))
        self.mending: tuple[str, Value] | None = None  # the option that turns the guilty pass off

    def try_whole(self, tries: int) -> reduction.Outcome:
        for attempt in range(tries):
            if (outcome := self._candidates.once(self._whole, attempt).outcome) != "passes":
                self._case.is_flaky |= outcome == "fails" and attempt > 0
                return outcome
        return "passes"

    def run(self) -> None:
        case = self._case
        try:
            self._find_ops()
            if not case.is_flaky and not self._is_steady():
                case.is_flaky = True
                self._find_ops()
            case.is_minimal, last = True, self._candidates.test(self.best)
            is_barely_wrong = bool(last.error and last.limit and last.error < _BARELY * last.limit)
            case.accumulates = len(self.best.ops) >= _MANY_OPS and is_barely_wrong
            if case.accumulates:
                self._trace_curve()
            else:
                self._shrink()
            if case.blame != "export":
                self._find_pass()
        except OutOfTime:
            case.reason = "the budget was spent, so this is the best so far. Raise --budget"
        case.ops_before, case.ops = len(self._listed), list(map(self._op, self.best.ops))
        case.shapes, case.curve = (
            self._candidates.seen[self.best].shapes if self.best in self._candidates.seen else [],
            self._curve(),
        )

    def _find_ops(self) -> None:
        self._candidates.tries = TRIES if self._case.is_flaky else 1
        search = OpSearch(
            [op["sources"] for op in self._listed], lambda ops: self._candidates.test(Candidate(ops)).outcome
        )
        try:
            self._candidates.test(self._whole)
            search.run()
        finally:
            self.best = Candidate(search.best)

    def _is_steady(self) -> bool:
        repeats = 1 if self._candidates.fault.status == "timeout" else TRIES
        return all(self._candidates.once(self.best, 1 + attempt).outcome == "fails" for attempt in range(repeats))

    def _take(self, candidate: Candidate) -> bool:
        if fails := self._candidates.test(candidate).outcome == "fails":
            self.best = candidate
        return fails

    def _shrink(self) -> None:
        """Axes of one length shrink together, since they are likely to be one dimension."""
        lengths = {length for shape in self._candidates.test(self.best).shapes for length in shape if length > 1}
        runs = 0
        for length in sorted(lengths, reverse=True):
            for left in sorted({1, 2, length // 8, length // 2} - {0, length}):
                candidate = replace(self.best, sizes=(*self.best.sizes, (length, left)))
                if runs >= _MOST_SHRINKS or self._take(candidate):
                    runs += 1
                    break
                runs += bool(self._candidates.test(candidate).shapes)  # or it was no valid graph, and cost no run
        any(self._take(replace(self.best, values=way)) for way in ("integers", "decimals"))

    def _find_pass(self) -> None:
        backend = registry.declared(str(self._candidates.launcher.case.settings["backend"]))
        backend = registry.declared(backend.passes_as) if backend.passes_as else backend

        def outcome(option: str, value: Value) -> reduction.Outcome:
            return self._candidates.test(replace(self.best, options=((option, value),))).outcome

        for option, names in backend.passes.items():
            if name := reduction.guilty_pass(names.split(), lambda some: outcome(option, ",".join(some))):  # noqa: B023
                self._case.guilty_pass, self.mending = name, (option, name)
                return
        for name, setting in backend.switches.items():
            if outcome(*setting) == "passes":
                self._case.guilty_pass, self.mending = name, setting
                return

    def _trace_curve(self) -> None:
        count = len(self._listed)
        with contextlib.suppress(OutOfTime):
            for point in range(1, _CURVE_POINTS):
                self._candidates.test(Candidate(tuple(range(max(1, count * point // _CURVE_POINTS)))))

    def _curve(self) -> list[CurvePoint]:
        points = [
            CurvePoint(
                ops=len(own.ops),
                op=self._op(own.ops[-1]),
                fails=seen.outcome == "fails",
                error=seen.error,
                limit=seen.limit,
            )
            for own, seen in self._candidates.seen.items()
            if own == Candidate(tuple(range(len(own.ops)))) and seen.outcome != "unknown"
        ]
        return sorted(points, key=lambda point: point.ops)

    def _op(self, index: int) -> GuiltyOp:
        op = self._listed[index]
        return GuiltyOp(name=op["name"], layer=op["layer"], source=op["source"])
