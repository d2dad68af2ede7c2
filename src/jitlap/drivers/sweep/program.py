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
    stall_ns: int | None  # what compiling added to its first calls, or none if an earlier compile served it


class SweepProgram(Program):
    compiles_on_request = True

    def add(self, call: int, outputs: str) -> AddedShape:
        """Compiles the shape of one call and, on a device, saves what it gives in the folder `outputs`."""
        name, saver = self._bundle.reference.calls[call], Saver(self._bundle, self._backend, Path(outputs), call)
        before = self._compiles()
        self._compile(stage := self._stages[name])
        times = self._times[name] = []
        if self._backend.setup.device:
            self._inputs[name] = self._fresh_inputs(stage)
            with self._observed(saver):
                self.call(name)
            for _ in range(2 if self._bundle.recipe.vary and not self._writes else 0):  # a JIT replays from the third
                self.call(name)
        stall = self._compile_ns[name] + sum(times) - (len(times) * min(times) if len(times) > 1 else 0)
        return {
            "outputs": saver.counts,
            "compile_ns": self._compile_ns[name] + sum(times[:1]),
            "stall_ns": stall if self._compiles() > before else None,
        }

    def _compiles(self) -> int:
        """A count that grows with each shape that needs a compile."""
        if self._backend.graph == "module" or not self._bundle.recipe.vary:
            return self._backend.compilations()
        return len({self._backend.graph_path(self._stages[name]) for name in self._functions})

    def block(self, count: int) -> Samples:
        """A pass takes the sum of its calls, since a tiny product can be quicker than the loop around it."""
        self._forget_times()
        for _ in range(count):
            self._check()
        shapes = sorted(self._bundle.recipe.shapes.items(), key=lambda shape: list(shape[1].values()))
        apart = {f"{name}.{LATENCY}": self._times[name] for name, _ in shapes}
        return {LATENCY: list(map(sum, zip(*self._times.values(), strict=True))), **apart}

    def _check(self) -> None:
        self._start_over()
        for name, stage in self._stages.items():
            if name not in self._functions:  # as for the reference, which adds none
                self._compile(stage)
            self.call(name)
