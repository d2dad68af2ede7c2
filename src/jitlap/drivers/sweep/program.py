"""Compiles each shape on request, and times them all."""

from __future__ import annotations

from pathlib import Path
from typing import TypedDict

from jitlap.worker.clock import LATENCY, Samples
from jitlap.worker.outputs import Saver
from jitlap.worker.program import Program


class AddedShape(TypedDict):
    outputs: list[int]  # how many its call gave, or empty with no device
    compile_ns: int  # from the graph to the first result


class SweepProgram(Program):
    compiles_on_request = True

    def add(self, call: int, outputs: str) -> AddedShape:
        """Compiles the shape of one call and, on a device, saves what it gives in the folder `outputs`."""
        name, saver = self._bundle.reference.calls[call], Saver(self._bundle, self._backend, Path(outputs), call)
        self._compile(stage := self._stages[name])
        self._times[name] = []
        if self._backend.setup.device:
            self._inputs[name] = self._fresh_inputs(stage)
            with self._observed(saver):
                self.call(name)
        return {"outputs": saver.counts, "compile_ns": self._compile_ns[name] + sum(self._times[name])}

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
