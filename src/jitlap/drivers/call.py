"""Calls each stage once, in order."""

from __future__ import annotations

from jitlap.worker.clock import LATENCY, Samples, time_calls
from jitlap.worker.driver import Driver
from jitlap.worker.program import Program


class CallProgram(Program):
    def block(self, count: int) -> Samples:
        """Where a pass is one call with no state, nothing but that call is inside the clock."""
        if len(self._stages) > 1 or self._state_names:
            return super().block(count)
        (name,) = self._stages
        if self._writes:
            return {LATENCY: super().block(count)[f"{name}.{LATENCY}"]}
        return {LATENCY: time_calls(self._functions[name], self._inputs[name], self._backend.wait, count)}


class CallDriver(Driver):
    program = "jitlap.drivers.call:CallProgram"


DRIVER = CallDriver()
