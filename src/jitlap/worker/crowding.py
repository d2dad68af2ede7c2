"""A probe of whether this thread shares its core with another hardware thread."""

from __future__ import annotations

import math
import sys
from statistics import median
from time import perf_counter_ns

import numpy as np

from jitlap.worker.resources import current_cpu

_REPEATS = 7
_BYTECODE, _CHAIN = 1500, 8000  # about 30 µs each


def probe() -> tuple[str, float]:
    """Where it ran, and the logarithm of the time of a loop of bytecode over that of a chain of additions.

    Sharing nearly doubles the first and hardly slows the second.
    """
    numbers, terms, sums, loops, chains = [1] * _BYTECODE, np.ones(_CHAIN), np.ones(_CHAIN), [], []
    for _ in range(_REPEATS):
        start = perf_counter_ns()
        for number in numbers:
            number + number
        middle = perf_counter_ns()
        np.add.accumulate(terms, out=sums)
        chains.append(perf_counter_ns() - middle)
        loops.append(middle - start)
    return f"{current_cpu()} {sys.version} {np.__version__}", math.log(median(loops) / median(chains))
