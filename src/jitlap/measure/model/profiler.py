"""Has a worker run under its compiler's profiler, in turns with plain timed calls."""

import contextlib
import random
import statistics
from collections.abc import Iterator, Sequence

from jitlap.analysis.kernels.ops import ProfileRound, Span
from jitlap.children.child import Fault
from jitlap.measure import kernels, timing
from jitlap.measure.model.worker import Worker
from jitlap.measure.timing import ProcessSamples
from jitlap.measure.trial import Trial
from jitlap.record.kernels import Capture
from jitlap.worker.clock import LATENCY
from jitlap.worker.messages import Graphs

_ROUNDS = 5
_SLOW_ROUNDS = 3  # where one pass takes longer than a round should
_ROUND_S = 0.2
_MOST_PASSES = 20
_BUSY = 0.25


class Profiler:
    def __init__(self, trial: Trial, worker: Worker) -> None:
        self._trial, self.worker = trial, worker
        self.capture: Capture = worker.capture()
        kernels.check(trial.launcher.case.settings, self.capture)
        self.latencies: list[float] = []
        self.rounds: list[ProfileRound] = []
        self._waits: list[float] = []
        self._host: list[dict[str, float]] = []
        timing.warm_up(worker, _ROUND_S, 0)

    @classmethod
    @contextlib.contextmanager
    def start(cls, trial: Trial) -> Iterator["Profiler"]:
        if trial.is_command or trial.is_compile_only:
            what = "a command" if trial.is_command else "a case that is only compiled"
            with trial.blamed():
                raise Fault("unsupported", f"{what} cannot be profiled", advice="`jitlap replay` shows its kernels")
        with contextlib.ExitStack() as stack:
            with trial.blamed():
                worker = stack.enter_context(trial.start_worker(trial.launcher.allowance(), None, "profile"))
                worker.begin_compile()
                worker.finish_compile()
                profiler = cls(trial, worker)
            yield profiler

    @property
    def latency(self) -> float:
        return statistics.median(self.latencies)

    @property
    def is_done(self) -> bool:
        return len(self.rounds) >= (_SLOW_ROUNDS if self.latencies and self.latency > _ROUND_S else _ROUNDS)

    @property
    def host(self) -> dict[str, float]:
        """The share of a call's time that goes to each Python function."""
        return timing.shares(self._host, 1)

    def take_round(self, samples_host: bool) -> None:
        with self._trial.blamed():
            self._host += [self.worker.session.sample_host(_ROUND_S)] if samples_host else []
            profiled = self.worker.session.profile(_ROUND_S, _MOST_PASSES)
            if not profiled["events"]:
                raise Fault("failed", "the profiler recorded nothing", "run", "profiling", symptom="no events")
        times = profiled["turn"]["samples"][LATENCY]
        self.latencies += [ns / 1e9 for ns in times]
        self._waits.append(profiled["turn"]["wait"])
        self.rounds.append(ProfileRound(len(times), [Span(*event) for event in profiled["events"]]))

    def graphs(self) -> Graphs:
        with self._trial.blamed():
            return self.worker.session.graphs()

    def finish(self) -> ProcessSamples:
        with self._trial.blamed():
            self.worker.check_again()
            if self.worker.unremembered({LATENCY: [round(self.latency * 1e9)]}):
                raise Fault("unsupported", "it remembers its inputs, so a profile would not show its work")
            warnings = self.worker.session.warnings()
        if (wait := statistics.median(self._waits)) > _BUSY:
            warnings.append(f"its threads queued for a CPU for {wait:.0%} of the time, which the ops' times include")
        metrics = timing.compile_metrics(self.worker)
        return ProcessSamples(metrics, warnings=warnings, compile_phases=timing.compile_phases(self.worker))


def take_turns(profilers: Sequence[Profiler], samples_host: bool = False) -> None:
    """So that the machine's moods fall on all of them alike."""
    try:
        while not all(profiler.is_done for profiler in profilers):
            for profiler in random.sample(profilers, len(profilers)):
                profiler.worker.take_turn(other.worker for other in profilers)
                profiler.take_round(samples_host)
    finally:
        for profiler in profilers:
            profiler.worker.set_paused(False)
