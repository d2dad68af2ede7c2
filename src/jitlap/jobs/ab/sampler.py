"""Measures the two sides of a case in pairs of fresh processes. docs/verdicts.md has an outline.

A block is one call to refill the caches, which only the tail counts, and then about 2 to 4 ms of calls: at least one,
and a random number, so that a periodic stall cannot hide. A call over 50 ms is a block by itself. On Linux, each block
starts on the CPU where the last one ended, because a shared machine's cores differ in speed. A pair lasts for at least
three rounds, 0.3 s, and a third of the time that it took to start. If the budget has room, it also makes 60 calls.
"""

import contextlib
import random
import re
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jitlap.analysis.paired import pairs
from jitlap.analysis.timing import measured, merged, tail
from jitlap.builds.builds import Builds
from jitlap.jobs.ab import sides_outputs, slices
from jitlap.jobs.ab.slices import Slices, Unsliceable
from jitlap.measure import timing
from jitlap.measure.model.worker import Worker
from jitlap.measure.timing import ProcessSamples
from jitlap.measure.trial import Ended, Trial
from jitlap.measure.turns import SLOW_PASS_S, Rotation
from jitlap.record.comparison import Round
from jitlap.record.metrics import COMPILE_TIME, LATENCY_TAIL, PEAK_MEMORY
from jitlap.record.result import Result
from jitlap.worker.clock import LATENCY, MOST_PASSES

_REHEARSAL_S = 0.05
_BLOCK_S = 0.002  # the shorter the blocks, the more of the machine's noise both sides share
_SHORTEST_PAIR_S = 0.3  # of taking turns
_FEWEST_ROUNDS = 3
_CALLS_FOR_THE_TAIL = 60
_PAIRS_IN_A_BUDGET = 7
_NO_ROOM = "both sides do not fit in memory at once, so they took turns by process"
_TAKEN = re.compile(r"busy or unavailable|DEVICE_UNAVAILABLE")  # CUDA's words in exclusive-process mode


@dataclass(eq=False)
class _Side:
    name: str
    trial: Trial
    store: Path
    rehearsal: ProcessSamples | None = None
    processes: list[ProcessSamples] = field(default_factory=list)
    compiles: list[ProcessSamples] = field(default_factory=list)  # of processes that did nothing else

    def known(self, metric: str) -> float:
        assert self.rehearsal is not None
        return self.rehearsal.metrics[metric].value if metric in self.rehearsal.metrics else 0


class PairedSampler:
    """With `cold`, every process compiles for itself."""

    def __init__(self, base: Trial, head: Trial, budget: float, cold: bool, holds: contextlib.ExitStack) -> None:
        folders = [Path(holds.enter_context(tempfile.TemporaryDirectory(prefix="jitlap-")), "store") for _ in range(2)]
        for folder in folders:
            folder.mkdir()
        self._sides = [_Side(*parts) for parts in zip(("base", "head"), (base, head), folders, strict=True)]
        self._budget, self._cold = budget, cold
        self._random = random.Random()
        self._interleaves = False
        self._slices: Slices | None = None
        self.rounds: list[list[Round]] = []
        self.notes: list[str] = []
        self.outputs_differ: str | None = None

    @property
    def processes(self) -> list[list[ProcessSamples]]:
        return [side.processes for side in self._sides]

    def prepare(self, builds: Builds) -> None:
        """Builds, compiles and checks each side by itself. Raises `Ended` if either cannot be measured."""
        for side in self._sides:
            side.trial.facts.first_outputs = side.store.with_name("outputs")
            with contextlib.suppress(Ended):
                side.trial.equip(builds)
                side.rehearsal = side.trial.measure(side.trial.launcher.allowance(), _REHEARSAL_S, side.store)
            side.trial.start_warm()
        trials = [side.trial for side in self._sides]
        self._end_if_faulty()
        if any(trial.facts.autotunes for trial in trials):
            self.notes.append("the compiler autotunes, so it compiled afresh for each pair")
        if any(trial.is_command or trial.is_compile_only for trial in trials):
            rehearsals = {side.trial: side.rehearsal for side in self._sides if side.rehearsal}
            if all(trial.is_command and slices.suits(trial, rehearsals[trial]) for trial in trials):
                with self._while_sliceable():
                    self._slices = Slices(rehearsals)
            return
        self.outputs_differ = sides_outputs.difference(*(trial.facts for trial in trials))
        if any(trial.facts.memoises for trial in trials):
            self.notes.append("a side remembers its inputs, so the sides took turns by process")
        elif sum(side.known(PEAK_MEMORY) for side in self._sides) > trials[0].launcher.most_memory():
            self.notes.append(_NO_ROOM)
        elif not all(trial.facts.can_pause for trial in trials):
            self.notes.append("a worker behind this launcher cannot be paused, so the sides took turns by process")
        else:
            self._interleaves = True

    @property
    def pairs(self) -> int:
        return len(self._sides[0].processes)

    def measure_pair(self) -> None:
        if self._slices:
            with self._while_sliceable():
                processes = self._slices.measure([side.trial for side in self._shuffled()])
                for side in self._sides:
                    side.processes.append(processes[side.trial])
                return
        if self._interleaves:
            try:
                with Rotation() as rotation:
                    timed = self._interleave(rotation)
            except Ended:
                if not self._separate():
                    raise
        if not self._interleaves:
            wanted = _CALLS_FOR_THE_TAIL * sum(side.known(LATENCY) for side in self._sides)
            seconds = max(_SHORTEST_PAIR_S, min(wanted, self._budget / _PAIRS_IN_A_BUDGET)) / 2
            timed = {
                side: side.trial.measure(side.trial.launcher.allowance(), seconds, self._store(side))
                for side in self._shuffled()
            }
        for side in self._sides:
            side.processes.append(timed[side])

    @property
    def first_compiles(self) -> list[float]:
        """The seconds of each side's first compile, which was cold."""
        return [side.known(COMPILE_TIME) for side in self._sides]

    def compile_pair(self, is_warm: bool) -> list[list[ProcessSamples]]:
        """Compiles each side once more. Gives all such processes so far."""
        for side in self._shuffled():
            side.compiles.append(side.trial.compile_again(is_warm))
        return [side.compiles for side in self._sides]

    def results(self) -> list[Result]:
        results = []
        for side in self._sides:
            rehearsed = [side.rehearsal] if side.rehearsal else []
            result = side.trial.result(side.processes or rehearsed, paired=True)
            if result.metrics and not side.trial.is_command:
                cold = [process for process in side.compiles if COMPILE_TIME in process.metrics]
                if cold or self._store(side):
                    timing.add_compiles(result, cold or rehearsed)
                result.metrics |= merged([process.metrics for process in side.compiles] or [{}])
            results.append(side.trial.bounded(result))
        return results

    @contextlib.contextmanager
    def _while_sliceable(self) -> Iterator[None]:
        try:
            yield
        except Unsliceable as why:
            self.notes.append(f"{why}, so the sides took turns by process")
            self._slices = None
            for side in self._sides:
                side.processes.clear()

    def _separate(self) -> bool:
        """Each side has run by itself. If a GPU has no room for both, or admits one process, they go on that way."""
        faults = [side.trial.fault for side in self._sides if side.trial.fault]
        is_on_device = any(side.trial.facts.device for side in self._sides)
        if self.pairs or not all(
            own.status == "out_of_memory" or (is_on_device and _TAKEN.search(own.message)) for own in faults
        ):
            return False
        for side in self._sides:
            side.trial.fault = None
        self._interleaves = False
        self.notes.append(_NO_ROOM)
        return True

    def _store(self, side: _Side) -> Path | None:
        return None if self._cold or side.trial.facts.autotunes else side.store

    def _shuffled(self) -> list[_Side]:
        return self._random.sample(self._sides, 2)

    def _interleave(self, rotation: Rotation) -> dict[_Side, ProcessSamples]:
        start, sides = time.monotonic(), {side.trial: side for side in self._sides}
        self._start_workers(rotation)
        rotation.warm_up(_SHORTEST_PAIR_S, lambda trial: sides[trial].known(LATENCY))
        rounds = self._take_turns(rotation, time.monotonic() - start)
        timed = rotation.finish()
        for worker in rotation.workers.values():
            worker.set_paused(False)
        rotation.each(_check_and_dismiss, sides, alone=False)
        self._end_if_faulty()
        self.rounds.append(rounds)
        for trial, process in timed.items():
            calls = pairs.calls_for_the_tail(process.metrics[LATENCY].samples[0], rounds, sides[trial].name)
            process.metrics.update(measured({LATENCY_TAIL: [tail(calls)]}))
        return {sides[trial]: process for trial, process in timed.items()}

    def _end_if_faulty(self) -> None:
        if any(side.trial.fault for side in self._sides):
            raise Ended

    def _start_workers(self, rotation: Rotation) -> None:
        """Side by side, unless a compile is timed or tunes itself by the clock."""
        order = self._shuffled()
        for batch in [order] if all(map(self._store, order)) else [[side] for side in order]:
            rotation.pause()
            for side in batch:
                rotation.admit(side.trial, side.trial.start_worker(side.trial.launcher.allowance(), self._store(side)))
            trials = [side.trial for side in batch]
            rotation.each(lambda _, worker: worker.begin_compile(), trials, alone=False)
            rotation.each(lambda _, worker: worker.finish_compile(), trials, alone=False)
            self._end_if_faulty()

    def _take_turns(self, rotation: Rotation, start_s: float) -> list[Round]:
        """For long enough to be worth the workers' start, and to see the tail."""
        slower = max(side.known(LATENCY) for side in self._sides)
        untimed, shortest = (0, 1) if slower > SLOW_PASS_S else (1, min(max(1, round(_BLOCK_S / slower)), 200))
        rounds: list[Round] = []
        soonest = time.monotonic() + max(_SHORTEST_PAIR_S, start_s / 3)
        latest = max(soonest, time.monotonic() + self._budget / _PAIRS_IN_A_BUDGET - start_s)
        total = 0
        while len(rounds) < _FEWEST_ROUNDS or (
            total < MOST_PASSES and time.monotonic() < (latest if total < _CALLS_FOR_THE_TAIL else soonest)
        ):
            # With blocks of one length, what happens on every Nth call could always fall on the first one.
            passes = self._random.randint(shortest, shortest * (1 + untimed))
            blocks = rotation.round(dict.fromkeys(rotation.workers, (untimed, passes)))
            self._end_if_faulty()
            conditions: dict[str, Any] = {}
            for side in self._sides:
                block = blocks[side.trial]
                conditions |= {
                    f"{side.name}_wait": round(block["wait"], 3),
                    f"{side.name}_first": block["untimed"][0] / 1e9 if untimed else None,
                    f"{side.name}_delay": block["delay"] / 1e9,
                }
            rounds.append(Round(passes=passes, **conditions))
            total += passes
        return rounds


def _check_and_dismiss(_: Trial, worker: Worker) -> None:
    worker.check_again()
    worker.dismiss()
