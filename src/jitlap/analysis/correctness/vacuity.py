"""Says when a check could not have failed. docs/accuracy.md has the rule."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jitlap.analysis.correctness.accuracy import Values, distance, floor_of
from jitlap.worker.arrays import chunks, is_float, widen

_FEW = 0.05  # of the elements at the rarer limit


@dataclass(frozen=True)
class Lineage:
    """What went into a tensor."""

    reduction: int = 1  # the length of the longest sum
    work: int = 0  # one bit for each product, convolution or pooling
    is_squashed: bool = False  # whether it came through an op with limits, such as tanh

    def __or__(self, other: "Lineage") -> "Lineage":
        return Lineage(
            max(self.reduction, other.reduction), self.work | other.work, self.is_squashed or other.is_squashed
        )


def is_unmoved(first: Values, second: Values) -> bool:
    """Whether the answer for one set of inputs would do for the other, even in fp32."""
    return distance(second, first) <= (floor_of("fp32") if is_float(first.dtype) else 0)


def flaw(first: Sequence[Values], second: Sequence[Values], lineage: Lineage, precision: str) -> str | None:
    """Why an output's references prove nothing. Each list has its calls on one set of inputs."""
    if not any(math.prod(values.shape) for values in first):
        return "empty"
    if second and all(map(is_unmoved, first, second)):
        return "the same for other inputs"
    if not second:
        least, most = _range(first)
        if least == most and (not most or sum(math.prod(values.shape) for values in first) > 1):
            return "constant"
    if lineage.is_squashed and is_float(first[0].dtype) and _is_saturated([*first, *second], precision):
        return "saturated"
    return None


def doubt(flaws: Mapping[str, str | None], lineages: Mapping[str, Lineage]) -> str | None:
    """A flawed output does no harm if all the work behind it also shows in a sound one."""
    sound, shown = [name for name in flaws if not flaws[name]], 0
    for name in sound:
        shown |= lineages[name].work
    hiding = (name for name in flaws if flaws[name] and (not sound or lineages[name].work & ~shown))
    return next((f"the check could not fail: {name} is {flaws[name]} in the reference" for name in hiding), None)


def _finite(outputs: Iterable[Values]) -> Iterable[np.ndarray[tuple[int], np.dtype[np.float64]]]:
    for values in outputs:
        for chunk in chunks(values):
            wide = widen(chunk).view(np.float64)
            yield wide[np.isfinite(wide)]


def _range(outputs: Sequence[Values]) -> tuple[float, float]:
    ends = [(chunk.min(), chunk.max()) for chunk in _finite(outputs) if chunk.size]
    return (float(np.min(ends)), float(np.max(ends))) if ends else (math.inf, -math.inf)


def _is_saturated(outputs: Sequence[Values], precision: str) -> bool:
    """Whether nearly every element lies at the lowest or the highest value."""
    least, most = _range(outputs)
    near = floor_of(precision) * (most - least)
    low = high = total = 0
    for chunk in _finite(outputs):
        low, high = low + int((chunk <= least + near).sum()), high + int((chunk >= most - near).sum())
        total += chunk.size
    if total <= 2:  # any two numbers are a lowest and a highest
        return total == 2 and all(abs(end - round(end)) <= near for end in (least, most))
    return total - low - high <= _FEW * min(low, high)
