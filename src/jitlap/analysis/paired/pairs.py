"""Reduces each pair of processes to one number: the logarithm of head over base."""

import itertools
import math
import statistics
from collections.abc import Sequence

from jitlap.record.ab import Round

Calls = Sequence[float]

_DISTURBED = 0.25  # waiting for a CPU, as a share of a block's time, above what is usual for that side
_FEWEST_CALM_ROUNDS = 3


def by_process(base: Sequence[Calls], head: Sequence[Calls]) -> list[float]:
    return [_log_ratio(*sides) for sides in zip(base, head, strict=True)]


def by_round(base: Sequence[Calls], head: Sequence[Calls], rounds: Sequence[Sequence[Round]]) -> list[float]:
    """The interquartile mean over a pair's calm rounds. A pair with too few of those gives no number."""
    usual_base, usual_head = (
        _usual([getattr(one, side) for pair in rounds for one in pair]) for side in ("base_wait", "head_wait")
    )
    found = []
    for base_calls, head_calls, pair in zip(base, head, rounds, strict=True):
        ratios = sorted(
            _log_ratio(a, b)
            for a, b, one in zip(_blocks(base_calls, pair), _blocks(head_calls, pair), pair, strict=True)
            if one.base_wait <= usual_base + _DISTURBED and one.head_wait <= usual_head + _DISTURBED
        )
        if len(ratios) >= min(_FEWEST_CALM_ROUNDS, len(pair) // 2 + 1):
            cut = (len(ratios) + 1) // 4
            found.append(statistics.fmean(ratios[cut : len(ratios) - cut]))
    return found


def calls_for_the_tail(calls: Calls, rounds: Sequence[Round], side: str) -> list[float]:
    """Every call of one process, without what the switch and other programs cost it.

    Leaving out each block's first call would lose a random share of the stalls, and make the pairs vary widely.
    """
    usual = statistics.median(calls)
    firsts = [getattr(one, f"{side}_first") for one in rounds]
    switch = statistics.median([first for first in firsts if first is not None] or [usual]) - usual
    found = []
    for block, first, one in zip(_blocks(calls, rounds), firsts, rounds, strict=True):
        delay = getattr(one, f"{side}_delay")
        for call in sorted([*block, *([] if first is None else [first - switch])], reverse=True):
            taken = min(delay, max(call - usual, 0))
            delay -= taken
            found.append(call - taken)
    return found


def _usual(waits: list[float]) -> float:
    """The lower quartile. A side that oversubscribes its own threads waits in every block, and so keeps them."""
    return sorted(waits)[len(waits) // 4]


def _blocks(calls: Calls, rounds: Sequence[Round]) -> list[Calls]:
    """A stage may be called several times in each pass."""
    ends = [0, *itertools.accumulate(one.passes for one in rounds)]
    return [calls[a * len(calls) // ends[-1] : b * len(calls) // ends[-1]] for a, b in itertools.pairwise(ends)]


def _log_ratio(base: Calls, head: Calls) -> float:
    """NaN where there is no ratio, as between zero and one."""
    before, after = statistics.median(base), statistics.median(head)
    return 0.0 if before == after else math.log(after / before) if min(before, after) > 0 else math.nan
