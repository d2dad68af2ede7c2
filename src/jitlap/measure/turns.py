"""Has several compiled workers take turns at the clock, so that the machine's moods fall on all of them alike."""

import contextlib
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from jitlap.host.load import LoadMeter
from jitlap.measure import timing
from jitlap.measure.model.worker import Worker
from jitlap.measure.timing import ProcessSamples
from jitlap.measure.trial import Ended, Trial
from jitlap.worker.clock import Samples, extend
from jitlap.worker.messages import Turn

T = TypeVar("T")

SLOW_PASS_S = 0.05
"""From here on, refilling the caches after a switch is too little to spend a call on."""


class Rotation(contextlib.AbstractContextManager["Rotation"]):
    """A worker that meets a fault leaves it, and its trial holds the fault."""

    def __init__(self) -> None:
        self.workers: dict[Trial, Worker] = {}
        self.steady: dict[Trial, dict[str, float]] = {}  # what each warm-up came to
        self._samples: dict[Trial, Samples] = {}
        self._holds: dict[Trial, contextlib.ExitStack] = {}
        self._cpu: int | None = None

    def admit(self, trial: Trial, starting: contextlib.AbstractContextManager[Worker]) -> None:
        self._holds[trial], self._samples[trial] = contextlib.ExitStack(), {}
        with contextlib.suppress(Ended), trial.blamed():
            self.workers[trial] = self._holds[trial].enter_context(starting)

    def pause(self) -> None:
        for worker in self.workers.values():
            worker.set_paused(True)

    def each(self, step: Callable[[Trial, Worker], T], trials: Iterable[Trial], alone: bool = True) -> dict[Trial, T]:
        """Does the step for these trials in turn. While one runs `alone`, the others are paused."""
        answers = {}
        for trial in [trial for trial in trials if trial in self.workers]:
            if alone:
                self.workers[trial].take_turn(self.workers.values())
            with self._blamed(trial):
                answers[trial] = step(trial, self.workers[trial])
        return answers

    def shuffled(self) -> list[Trial]:
        """Every order is drawn afresh, so that with identical workers a ratio is as likely as its inverse."""
        return random.SystemRandom().sample(list(self.workers), len(self.workers))

    def warm_up(self, budget: float, known: Callable[[Trial], float] = lambda _: 0) -> None:
        self.steady = self.each(lambda trial, worker: timing.warm_up(worker, budget, known(trial)), self.shuffled())
        self._meter = LoadMeter()

    def round(self, blocks: Mapping[Trial, tuple[int, int]], probes: bool = False) -> dict[Trial, Turn]:
        """Each of these makes one block of that many untimed passes, and then that many timed ones."""

        def block(trial: Trial, worker: Worker) -> Turn:
            # Cores differ in speed from moment to moment, so each block starts where the last one ended.
            turn = worker.session.block(*blocks[trial], self._cpu, probes)
            self._cpu = turn["cpu"]
            extend(self._samples[trial], turn["samples"])
            return turn

        return self.each(block, (trial for trial in self.shuffled() if trial in blocks))

    def finish(self) -> dict[Trial, ProcessSamples]:
        """Times what the passes leave out, and gives all that each worker measured. Its last checks are still due."""

        def time_apart(trial: Trial, worker: Worker) -> None:
            untimed = int(self.steady[trial][str(worker.bundle.traits.timed_apart)] <= SLOW_PASS_S)
            extend(self._samples[trial], worker.session.time_apart(untimed, count=1))

        for _ in range(timing.TIMES_APART):
            self.each(time_apart, (trial for trial in self.shuffled() if self.workers[trial].bundle.traits.timed_apart))
        self._meter.stop()
        usages = self.each(lambda _, worker: timing.end_timing(worker, self.workers.values()), self.workers)
        others = self._meter.other_cores(sum(usage.report["cpu_s"] for usage in usages.values()))
        return {
            trial: timing.timed(self.workers[trial], self._samples[trial], usage, others)
            for trial, usage in usages.items()
        }

    def dismiss(self, trial: Trial) -> None:
        if self.workers.pop(trial, None):
            self._holds.pop(trial).close()

    def __exit__(self, *failure: object) -> None:
        everything = contextlib.ExitStack()
        for holds in self._holds.values():
            everything.push(holds)
        everything.__exit__(*failure)  # type: ignore[arg-type]

    @contextlib.contextmanager
    def _blamed(self, trial: Trial) -> Iterator[None]:
        with contextlib.suppress(Ended), contextlib.ExitStack() as undo:
            undo.push(self._holds[trial])
            undo.callback(self.workers.pop, trial)
            with trial.blamed():
                yield
            undo.pop_all()
