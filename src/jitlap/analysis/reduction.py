"""Searches a graph for the fewest ops that still fail, and a list of passes for one to blame.

docs/reducing.md has the method. Ops are numbered in an order in which they can run.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

Ops = tuple[int, ...]
Outcome = Literal["fails", "passes", "unknown"]
"""A candidate `fails` only in the way that the whole graph does. Any other failure says nothing."""


class OpSearch:
    """`sources` has the ops whose results each op reads. `best` always fails, so the search may end at any time."""

    def __init__(self, sources: Sequence[Sequence[int]], test: Callable[[Ops], Outcome]) -> None:
        self._sources, self._test = sources, test
        self.best: Ops = tuple(range(len(sources)))

    def run(self) -> None:
        last = self._shortest_prefix() - 1
        nearest, size = self._ancestors(last), 1
        while not self._try(nearest[:size]) and size < len(nearest):
            size *= 2
        self._remove_ops()

    def _try(self, ops: Iterable[int]) -> bool:
        candidate = tuple(sorted(ops))
        if fails := candidate == self.best or self._test(candidate) == "fails":
            self.best = candidate
        return fails

    def _shortest_prefix(self) -> int:
        low, high = 0, len(self.best)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self._try(range(middle)) else (middle, high)
        return high

    def _ancestors(self, op: int) -> list[int]:
        """With the op itself, the nearest first."""
        found, seen = [op], {op}
        for known in found:
            found += (fresh := sorted(set(self._sources[known]) - seen, reverse=True))
            seen.update(fresh)
        return found

    def _remove_ops(self) -> None:
        """In ever smaller runs, until no one op can go."""
        run = len(self.best) // 2
        while run and len(self.best) > 1:
            before = self.best
            for start in range(0, len(before), run):
                if rest := set(self.best) - set(before[start : start + run]):
                    self._try(rest)
            if run > 1 or self.best == before:
                run = min(run // 2, len(self.best) // 2)


def guilty_pass(passes: Sequence[str], test_without: Callable[[Sequence[str]], Outcome]) -> str | None:
    """The first one that mends the fault by being turned off alone."""
    if not passes or (outcome := test_without(passes)) == "fails":
        return None
    if len(passes) == 1:
        return passes[0] if outcome == "passes" else None
    middle = len(passes) // 2
    return guilty_pass(passes[:middle], test_without) or guilty_pass(passes[middle:], test_without)
