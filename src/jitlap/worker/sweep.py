"""One graph at many shapes. Each is compiled on request, so that a failure costs only its own shape."""

from __future__ import annotations

from jitlap.worker.clock import LATENCY, Samples
from jitlap.worker.program import Observer, Program


class Sweep(Program):
    def _compile_all(self) -> None:
        """Left to `add`."""

    def add(self, name: str, observer: Observer) -> int:
        """Returns the nanoseconds from the graph to the first result."""
        self._compile(stage := self._stages[name])
        self._times[name] = []
        if self._backend.setup.device:
            self._inputs[name] = self._fresh_inputs(stage)
            with self._observed(observer):
                self.call(name)
        return self._compile_ns[name] + sum(self._times[name])

    def block(self, count: int) -> Samples:
        """A pass takes the sum of its calls, since a tiny product can be quicker than the loop around it."""
        self._forget_times()
        for _ in range(count):
            self._check()
        return {LATENCY: list(map(sum, zip(*self._times.values(), strict=True)))}

    def _check(self) -> None:
        for name, stage in self._stages.items():
            if name not in self._functions:  # as for the reference, which adds none
                self._compile(stage)
            self.call(name)
