"""A language model, which is timed token by token."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from time import perf_counter_ns

from jitlap.drivers.generate import DECODE, FIRST_TOKEN, PREFILL, stream
from jitlap.worker.arrays import Array
from jitlap.worker.backend import Backend
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.clock import LATENCY, Samples
from jitlap.worker.messages import Turn
from jitlap.worker.program import Program


class GenerateProgram(Program):
    """Its timed pass is one token, so that a budget holds, and two sides can take turns within a text."""

    def __init__(self, bundle: Bundle, backend: Backend) -> None:
        super().__init__(bundle, backend)
        self._stream: Iterator[Array] = iter(())
        self._left = 0

    @property
    def length(self) -> int:
        return int(self._bundle.driver_options["tokens"])

    def feed(self, bundle: Bundle) -> None:
        self._left = 0
        super().feed(bundle)

    def whole_pass(self) -> Samples:
        return self.time_apart(1) | self.block(self.length - 1)

    def block(self, count: int) -> Samples:
        """Times the next `count` tokens. Where a text has ended, the next one is started untimed."""
        self._forget_times()
        times = []
        for _ in range(count):
            if not self._left:
                self._begin()
            times.append(self._next())
        return {LATENCY: times, f"{DECODE}.{LATENCY}": self._times[DECODE]}

    def timed_calls(self) -> list[tuple[StageSpec, int]]:
        return [(self._stages[DECODE], 1)]

    def time_apart(self, count: int) -> Samples:
        self._forget_times()
        times = [self._begin() for _ in range(count)]
        return {FIRST_TOKEN: times, f"{PREFILL}.{LATENCY}": self._times[PREFILL]}

    def time_for_profile(self, take_turn: Callable[[int, int], Turn], passes: int) -> tuple[Turn, int]:
        """One text, with the prompt's time spread over its tokens."""
        first, tokens = self.time_apart(1)[FIRST_TOKEN][0], self.length - 1
        turn = take_turn(0, tokens)
        turn["samples"][LATENCY] = [ns + first // tokens for ns in turn["samples"][LATENCY]]
        return turn, 1

    def text(self) -> list[int]:
        """The first sequence's tokens, when the model goes its own way."""
        self._left = 0
        self._reset_state()
        return [int(chosen.flat[0]) for chosen in stream(self, self.length)]

    def _begin(self) -> int:
        self._reset_state()
        self._stream, self._left = stream(self, self.length), self.length
        return self._next()

    def _next(self) -> int:
        self._left -= 1
        start = perf_counter_ns()
        next(self._stream)
        return perf_counter_ns() - start
