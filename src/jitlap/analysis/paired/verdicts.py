"""Turns one log ratio per pair of processes into an interval and a verdict. docs/verdicts.md has an outline.

A few pairs can agree by luck, so their spread counts as at least 0.6 of the standard error that a pair's own rounds
show. Cases have equal shares of the error rate. Within a case, the primary metrics have 70% and the others 30%. Each
look, at 5, 7, 10, 14, 20, 28, ... pairs, takes a fifth of what is left, and the one at the budget's end four fifths. A
metric keeps the verdict and the interval of the first look that decides it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from jitlap.record.comparison import Verdict

ERROR_RATE = 0.01
"""The chance that any interval of a whole suite, at any look, misses its true ratio."""

FEWEST_PAIRS = 5

_GROWTH = 1.4  # of the number of pairs from one look to the next
_SPENT = 0.2  # the share of the remaining error rate that a look takes
_SPENT_LAST = 0.8  # not all of it, because the trimmed mean's t interval is only nearly exact
_TRIMMED = 0.15  # from each end
_LEAST_NOISE = 0.6  # low enough to bind only on a lucky draw
_MOST_PAIRS = 100_000


@dataclass(frozen=True)
class Interval:
    """In logarithms."""

    centre: float
    half_width: float

    @property
    def low(self) -> float:
        return self.centre - self.half_width

    @property
    def high(self) -> float:
        return self.centre + self.half_width


@dataclass(frozen=True)
class Look:
    """A moment at which the pairs so far are judged, and its share of the error rate."""

    pairs: int
    share: float


def looks(pairs: int, is_over: bool = False) -> list[Look]:
    """At 5, 7, 10, 14, 20, ... pairs. Once the budget is over, the last one takes a larger share."""
    plan, planned, share = [], FEWEST_PAIRS, _SPENT
    while planned < pairs:
        plan.append(Look(planned, share))
        planned, share = round(planned * _GROWTH), share * (1 - _SPENT)
    return [*plan, Look(pairs, share / _SPENT * _SPENT_LAST if is_over else share)]


def is_planned(pairs: int) -> bool:
    return len(looks(pairs + 1)) > len(looks(pairs))


def trimmed(values: Sequence[float], share: float = _TRIMMED) -> tuple[float, float, int]:
    """The trimmed mean, its standard error, and its degrees of freedom (Tukey and McLaughlin, 1963)."""
    ordered, cut = sorted(values), int(share * len(values))
    kept = ordered[cut : len(ordered) - cut]
    clipped = [kept[0]] * cut + kept + [kept[-1]] * cut
    middle = math.fsum(clipped) / len(clipped)
    squares = math.fsum((value - middle) ** 2 for value in clipped)
    return math.fsum(kept) / len(kept), math.sqrt(squares / max(len(kept) * (len(kept) - 1), 1)), len(kept) - 1


def interval(values: Sequence[float], error_rate: float, noise: float = 0) -> Interval:
    """A few values may agree by luck, more closely than the `noise` that is known of each."""
    centre, error, freedom = trimmed(values)
    return Interval(centre, t(freedom, error_rate) * max(error, _LEAST_NOISE * noise / math.sqrt(len(values))))


def t(freedom: int, error_rate: float) -> float:
    from scipy.special import stdtrit  # only now, since the import takes longer than a small case

    return -float(stdtrit(freedom, error_rate / 2))


def verdict(change: Interval, margin: float) -> Verdict:
    """For a metric where lower is better."""
    limit = math.log1p(margin)
    if change.low > 0 and change.centre > limit:
        return "slower"
    if change.high < 0 and change.centre < -limit:
        return "faster"
    return "same" if -limit <= change.low and change.high <= limit else "unsure"


def deviation(values: Sequence[float]) -> float:
    """The spread of one pair, as the trimmed mean feels it."""
    return trimmed(values)[1] * math.sqrt(len(values))


def pairs_needed(
    centre: float, spread: float, margin: float, error_rate: float, more_than: int = 0, bad_luck: float = 0
) -> int | None:
    """The first look that would decide, if the estimate fell short of `centre` by `bad_luck` standard errors."""
    for look in looks(_MOST_PAIRS):
        freedom = look.pairs - 2 * int(_TRIMMED * look.pairs) - 1
        error = spread / math.sqrt(look.pairs)
        expected = Interval(centre - bad_luck * error, t(freedom, error_rate * look.share) * error)
        if look.pairs > more_than and verdict(expected, margin) != "unsure":
            return look.pairs
    return None
