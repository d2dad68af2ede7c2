"""Reduces each pair of processes to one number: the logarithm of head over base.

A round is left out if a side queued for a CPU for a quarter of the block's time more than is usual for that side, and a
pair is left out if fewer than three rounds remain. Usual means that side's lower quartile, so a change that
oversubscribes its own threads keeps its rounds.

The tail uses every call of a process, so that no stall is missed. That includes each block's first call, less the usual
cost of the switch. The time that other programs kept the calling thread from a CPU is taken off the block's slowest
calls. It counts only up to the CPU time that the worker left unused, so a stall behind the worker's own threads stays.
"""

import itertools
import math
import statistics
from collections.abc import Sequence

from jitlap.analysis.paired.verdicts import trimmed
from jitlap.record.comparison import Round

Calls = Sequence[float]

_DISTURBED = 0.25  # waiting for a CPU, as a share of a block's time, above what is usual for that side
_FEWEST_CALM_ROUNDS = 3


def by_process(base: Sequence[Calls], head: Sequence[Calls]) -> list[float]:
    return [_log_ratio(*sides) for sides in zip(base, head, strict=True)]


def by_round(
    base: Sequence[Calls], head: Sequence[Calls], rounds: Sequence[Sequence[Round]]
) -> tuple[list[float], float]:
    """The interquartile mean over a pair's calm rounds. A pair with too few of those gives no number.

    Also the usual standard error of such a mean.
    """
    usual_base, usual_head = (
        _usual([getattr(turn, side) for pair in rounds for turn in pair]) for side in ("base_wait", "head_wait")
    )
    means, errors = [], []
    for base_calls, head_calls, pair in zip(base, head, rounds, strict=True):
        ratios = [
            _log_ratio(a, b)
            for a, b, turn in zip(_blocks(base_calls, pair), _blocks(head_calls, pair), pair, strict=True)
            if turn.base_wait <= usual_base + _DISTURBED and turn.head_wait <= usual_head + _DISTURBED
        ]
        if len(ratios) >= min(_FEWEST_CALM_ROUNDS, len(pair) // 2 + 1):
            means.append(middle_mean(ratios))
            errors.append(trimmed(ratios, 0.25)[1])
    return means, statistics.median(errors or [0])


def middle_mean(values: Sequence[float]) -> float:
    """The interquartile mean."""
    cut = (len(values) + 1) // 4
    return statistics.fmean(sorted(values)[cut : len(values) - cut])


def calls_for_the_tail(calls: Calls, rounds: Sequence[Round], side: str) -> list[float]:
    """Every call of one process, without what the switch and other programs cost it.

    Leaving out each block's first call would lose a random share of the stalls, and make the pairs vary widely.
    """
    usual = statistics.median(calls)
    firsts = [getattr(turn, f"{side}_first") for turn in rounds]
    switch = statistics.median([first for first in firsts if first is not None] or [usual]) - usual
    adjusted = []
    for block, first, turn in zip(_blocks(calls, rounds), firsts, rounds, strict=True):
        delay = getattr(turn, f"{side}_delay")
        for call in sorted([*block, *([] if first is None else [first - switch])], reverse=True):
            waited = min(delay, max(call - usual, 0))
            delay -= waited
            adjusted.append(call - waited)
    return adjusted


def _usual(waits: list[float]) -> float:
    """The lower quartile. A side that oversubscribes its own threads waits in every block, and so keeps them."""
    return sorted(waits)[len(waits) // 4]


def _blocks(calls: Calls, rounds: Sequence[Round]) -> list[Calls]:
    """A stage may be called several times in each pass."""
    ends = [0, *itertools.accumulate(turn.passes for turn in rounds)]
    return [calls[a * len(calls) // ends[-1] : b * len(calls) // ends[-1]] for a, b in itertools.pairwise(ends)]


def _log_ratio(base: Calls, head: Calls) -> float:
    """NaN where there is no ratio, as between zero and one."""
    before, after = statistics.median(base), statistics.median(head)
    return 0.0 if before == after else math.log(after / before) if min(before, after) > 0 else math.nan
