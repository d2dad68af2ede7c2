"""Times calls, and decides when warm-up and measuring are over."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import repeat
from statistics import median
from time import perf_counter, perf_counter_ns, process_time
from typing import Any

LATENCY = "latency"
"""The series of whole passes. The series of one stage's calls is `STAGE.latency`."""

BUSY_CORES = "busy_cores"

Samples = dict[str, list[int]]
Block = Callable[[int], Samples]
"""Runs that many passes, and returns their times in nanoseconds by series."""

FEWEST_PASSES = 5
MOST_PASSES = 10_000  # bounds the record of a microsecond model; more calls would not sharpen its median

_WINDOW_S = 0.05
_SHORT_WINDOW_S = 0.02
_AS_FAST = 1.15
_SHORTEST_WARM_UP_S = 0.2
_ENOUGH_WARM_UP = 1000  # passes, for a model so small that it makes them sooner
_STILL_FALLING = 0.97
_WINDOWS_BEFORE_GIVING_UP = 4  # a JIT may trace on its second call and replay from the third
_LEFTOVER_WARM_UP = 1.5


def time_calls(
    function: Callable[..., Any], inputs: Sequence[Any], wait: Callable[[Any], Any], count: int
) -> list[int]:
    """Nanoseconds from each call until the device is done."""
    times: list[int] = []
    now, keep, inputs = perf_counter_ns, times.append, tuple(inputs)
    for _ in repeat(None, count):
        start = now()
        wait(function(*inputs))
        keep(now() - start)
    return times


@dataclass(frozen=True)
class WarmUp:
    passes: int
    steady: bool
    pass_s: float  # the wall time of one pass in the last window
    busy_cores: float


def warm_up(block: Block, limit_s: float, known_s: float = 0) -> WarmUp:
    """Runs windows of passes until one is no faster than the one before, or `limit_s` is spent.

    It also ends on reaching `known_s`, the latency at which another process of the same case was steady.
    """
    start, cpu_start = perf_counter(), process_time()
    windows: list[float] = []
    passes, count = 0, 1
    while True:
        window_start = perf_counter()
        windows.append(median(block(count)[LATENCY]))
        now = perf_counter()
        passes += count
        pass_s, elapsed = (now - window_start) / count, now - start
        is_long_enough = elapsed >= _SHORTEST_WARM_UP_S or passes >= _ENOUGH_WARM_UP
        steady = len(windows) > 1 and is_long_enough and windows[-1] >= _STILL_FALLING * windows[-2]
        steady = steady or (elapsed >= _SHORT_WINDOW_S and windows[-1] <= _AS_FAST * known_s * 1e9)
        if steady or (elapsed > limit_s and len(windows) >= _WINDOWS_BEFORE_GIVING_UP):
            return WarmUp(passes, steady, pass_s, (process_time() - cpu_start) / elapsed)
        count = min(_passes_in(_SHORT_WINDOW_S if known_s else _WINDOW_S, pass_s), _ENOUGH_WARM_UP // 2)


def measure(block: Block, budget_s: float, pass_s: float) -> tuple[Samples, int]:
    """Runs passes until the budget is spent. Returns their times, and how many more were warm-up after all."""
    samples: Samples = {LATENCY: []}
    whole = samples[LATENCY]
    deadline = perf_counter() + budget_s
    while len(whole) < FEWEST_PASSES or (len(whole) < MOST_PASSES and perf_counter() < deadline):
        start = perf_counter()
        count = min(_passes_in(min(_WINDOW_S, deadline - start), pass_s), MOST_PASSES - len(whole))
        extend(samples, block(count))
        pass_s = (perf_counter() - start) / count

    # A slow plateau looks steady while it lasts. Only the calls after it show that it was warm-up.
    slow, dropped = _LEFTOVER_WARM_UP * median(whole), 0
    while len(whole) - dropped > FEWEST_PASSES and whole[dropped] > slow:
        dropped += 1
    return {series: times[dropped * len(times) // len(whole) :] for series, times in samples.items()}, dropped


def extend(samples: Samples, more: Samples) -> None:
    for series, times in more.items():
        samples.setdefault(series, []).extend(times)


def medians(samples: Samples) -> dict[str, float]:
    return {series: median(times) for series, times in samples.items()}


def _passes_in(seconds: float, pass_s: float) -> int:
    return max(1, min(int(seconds / pass_s), MOST_PASSES))
