"""Finds what is behind a verdict: the kernels, the host's functions, or the phases of compiling."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path

from jitlap.analysis.kernels import ops
from jitlap.analysis.kernels.kernel_diff import Seconds
from jitlap.analysis.paired import accounts
from jitlap.jobs.replay import capture
from jitlap.jobs.replay.capture import CapturedSide
from jitlap.measure.context import RunContext
from jitlap.measure.model.profiler import Profiler, take_turns
from jitlap.measure.trial import Ended
from jitlap.record.comparison import Comparison, Sides
from jitlap.record.metrics import COMPILE_TIME, PEAK_MEMORY
from jitlap.suite.sides import CasePair
from jitlap.worker.protocol import Lengthy, reworded


def explain(
    context: RunContext, pair: CasePair, sides: Sides, rows: list[Comparison], log: Path, on_step: Callable[[str], None]
) -> None:
    """Adds to `sides`. Those that cannot be profiled still have their kernels compared."""
    moved = [row for row in rows if row.verdict in ("slower", "faster")]
    of_calls = [row for row in rows if row.metric not in (COMPILE_TIME, PEAK_MEMORY, "device_memory")]
    is_profiled = any(row in moved for row in of_calls)
    on_step(Lengthy("explaining"))
    cases = {"base": pair.base, "head": pair.head}

    def reporter(side: str) -> Callable[[str], None]:
        return lambda doing: on_step(reworded(doing, f"explaining ({side}): {doing}"))

    capturers = {
        side: functools.partial(capture.take, context, case, log.with_suffix(f".{side}.kernels.log"), reporter(side))
        for side, case in cases.items()
    }
    captured: dict[str, CapturedSide] = {}
    times: dict[str, Seconds] = {}
    latencies, hosts = [], []
    with context.holding(list(cases.values()), on_step) as held, contextlib.ExitStack() as holds:
        trials = {
            side: holds.enter_context(held.trial(case, log.with_suffix(f".{side}.profile.log"), reporter(side)))
            for side, case in cases.items()
            if is_profiled
        }
        # Sides that took turns by process do not fit in memory together, or cannot be paused.
        for group in [list(trials)] if sides.rounds else [[side] for side in trials]:
            with contextlib.suppress(Ended), contextlib.ExitStack() as workers:
                profilers = {}
                for side in group:
                    trials[side].equip(context.builds)
                    profilers[side] = workers.enter_context(Profiler.start(trials[side]))
                take_turns(list(profilers.values()), samples_host=True)
                for side, profiler in profilers.items():
                    captured[side] = CapturedSide(
                        trials[side].result([profiler.finish()]), profiler.capture, capturers[side]
                    )
                    times[side] = ops.kernel_seconds(profiler.capture, profiler.rounds)
                    latencies.append(profiler.latency)
                    hosts.append(profiler.host)
    base, head = (captured.get(side) or capturers[side]() for side in cases)
    explanation = capture.contrast(base, head, (times["base"], times["head"]) if len(times) == len(cases) else None)
    if explanation.changes and (fault := next((trial.fault for trial in trials.values() if trial.fault), None)):
        explanation.reason = "; ".join(filter(None, [explanation.reason, f"not ranked by time: {fault.message}"]))
    capture.keep_sources(explanation, log)
    sides.kernels = explanation
    if explanation.base_unchanged_seconds is not None:
        sides.accounts.append(accounts.of_latency(sides, of_calls, explanation, latencies, hosts))
    sides.accounts += filter(None, (accounts.of_phases(sides, row) for row in moved))
