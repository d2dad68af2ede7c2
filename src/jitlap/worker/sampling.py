"""A sampling profiler for the main thread's Python code."""

from __future__ import annotations

import contextlib
import os
import signal
from collections import defaultdict
from collections.abc import Callable, Iterator
from time import perf_counter
from types import FrameType

WAITING = "waiting for the device"
NATIVE = "the compiler's native code"


@contextlib.contextmanager
def sampled(label: Callable[[FrameType], str], interval_s: float) -> Iterator[dict[str, float]]:
    """The seconds under each label, or nothing with an interval of 0.

    A signal waits for native code to return, so each sample weighs the time since the last one.
    """
    seconds: dict[str, float] = defaultdict(float)
    last = perf_counter()

    def sample(_: int, frame: FrameType | None) -> None:
        nonlocal last
        if frame and frame.f_back and frame.f_lineno == frame.f_code.co_firstlineno and frame.f_lasti < 8:
            frame = frame.f_back  # Python looks for signals as it enters a function, which has then cost nothing yet
        spent, last = perf_counter() - last, perf_counter()
        if frame and all(outer.f_code is not sample.__code__ for outer in stack(frame)):
            seconds[label(frame)] += spent

    before = signal.signal(signal.SIGALRM, sample)
    signal.siginterrupt(signal.SIGALRM, False)
    signal.setitimer(signal.ITIMER_REAL, interval_s, interval_s)
    try:
        yield seconds
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before if callable(before) else signal.SIG_IGN)  # one may still be on its way


def stack(frame: FrameType | None) -> Iterator[FrameType]:
    """From the inside out."""
    while frame:
        yield frame
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def host_function(frame: FrameType) -> str:
    if any(outer.f_code.co_name == "wait" and module_of(outer).startswith("jitlap.") for outer in stack(frame)):
        return WAITING
    if module_of(frame).startswith("jitlap."):
        return NATIVE
    name = str(getattr(frame.f_code, "co_qualname", frame.f_code.co_name)).partition(".<locals>.<")[0]
    return f"{module_of(frame) or os.path.basename(frame.f_code.co_filename).removesuffix('.py')}.{name}"
