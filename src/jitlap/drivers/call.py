"""Calls each stage once, in order."""

from __future__ import annotations

import operator
from time import perf_counter_ns
from typing import Any

from jitlap.worker.clock import LATENCY, Samples, time_calls
from jitlap.worker.driver import Driver
from jitlap.worker.program import Program


class CallProgram(Program):
    def block(self, count: int) -> Samples:
        """Where a pass is one call with no state, nothing but that call is inside the clock."""
        if len(self._stages) > 1 or self._state_names:
            return super().block(count)
        (name,) = self._stages
        if (
            hasattr(self._functions[name], "backward")
            and self._bundle.recipe.trains
            and self._backend.setup.kind == "cpu"
        ):
            return self._in_halves(name, count)
        if self._writes:
            return {LATENCY: super().block(count)[f"{name}.{LATENCY}"]}
        return {LATENCY: time_calls(self._functions[name], self._inputs[name], self._backend.wait, count)}

    def _in_halves(self, name: str, count: int) -> Samples:
        """Times a training step whose passes are two calls. On a GPU, waiting between them would slow it."""
        step: Any = self._functions[name]
        forward, backward = list[int](), list[int]()
        for _ in range(count):
            self._start_over()
            start = perf_counter_ns()
            pending = step.forward(*self._inputs[name])
            middle = perf_counter_ns()
            step.backward(pending)
            del pending
            backward.append(perf_counter_ns() - middle)
            forward.append(middle - start)
        whole = list(map(operator.add, forward, backward))
        return {LATENCY: whole, f"forward.{LATENCY}": forward, f"backward.{LATENCY}": backward}


class CallDriver(Driver):
    program = "jitlap.drivers.call:CallProgram"


DRIVER = CallDriver()
