"""A model under training, which is timed step by step."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jitlap.drivers.train import CHECKED, LOSS, RESTARTS, STEP, data_path, is_weight, order_path, start_path
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.backend import Backend
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.clock import LATENCY, Samples
from jitlap.worker.program import Program


class TrainProgram(Program):
    """A batch is on the device before its step's clock starts."""

    def __init__(self, bundle: Bundle, backend: Backend) -> None:
        super().__init__(bundle, backend)
        self._data = [np.load(data_path(bundle, f"train-{kind}"), "r") for kind in ("images", "labels")]
        self._order = arrays.load(order_path(bundle))
        self._steps = int(bundle.driver_options["steps"])
        self._run: Iterator[None] = iter(())

    def feed(self, bundle: Bundle) -> None:
        super().feed(bundle)
        self._order = arrays.load(order_path(bundle))

    def whole_pass(self) -> Samples:
        self._run = iter(())
        return self.block(1)

    def block(self, count: int) -> Samples:
        """Times the next `count` steps. Where a run has ended, the next one starts from the first weights."""
        self._forget_times()
        while len(self._times[STEP]) < count:
            if next(self._run, True):
                self._run = self.steps(self._steps)
        return {LATENCY: self._times[STEP]}

    def train(self, folder: str) -> list[float]:
        """Returns each step's loss, and leaves the last weights in `folder`."""
        losses: list[float] = []

        def keep(stage: StageSpec, result: object, _: object) -> None:
            losses.append(self._backend.download(self._backend.unpack(result)[stage.outputs.index(LOSS)]).item())

        self._run = iter(())
        with self._observed(keep):
            for _ in self.steps(self._steps):
                pass
        for name in filter(is_weight, self._state):
            arrays.save(Path(folder, f"{name}.npy"), self.read(name))
        return losses

    def steps(self, count: int) -> Iterator[None]:
        """From the first weights on."""
        self._reset_state()
        for step in range(count):
            self._step(step)
            yield

    def state(self) -> dict[str, Array]:
        return {name: self.read(name) for name in self._state}

    def _check(self) -> None:
        self._run = iter(())
        for call, step in enumerate(CHECKED):
            for name in self._state_names if step in RESTARTS else ():
                self.write(name, arrays.load(start_path(self._bundle, call, name)))
            self._step(step)

    def _step(self, step: int) -> None:
        rows = self._order[(step + self._bundle.spare) % len(self._order)]
        batch = [self._backend.upload(np.array(part[rows])) for part in self._data]
        self._inputs[STEP] = [*batch, *[None] * len(self._state_names)]
        self.call(STEP)
