"""Runs a copy of one case on every slot at once."""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from jitlap.analysis.timing import measured, merged
from jitlap.host import slots
from jitlap.host.slots import Slot, SlotLease
from jitlap.measure.context import RunContext
from jitlap.record.case import Case
from jitlap.record.result import RAN, Result
from jitlap.worker.clock import LATENCY


def run(
    context: RunContext, case: Case, log: Path, on_step: Callable[[str], None], processes: int, budget: float
) -> Result:
    """No copy is timed before all are warm, and none goes on before all are timed."""
    own = [slot for slot in context.slots if slots.suits(slot, context.slots, [case])]
    if len(own) < 2:
        return context.run(case, log, on_step, processes, budget)
    barrier, stop = threading.Barrier(len(own)), threading.Event()

    def meet() -> None:
        with contextlib.suppress(threading.BrokenBarrierError):  # a copy has failed, and that will be the result
            barrier.wait()

    def copy(at: int, slot: Slot) -> Result:
        seat = SlotLease(slot, lambda: stop.is_set() or context.seat.is_stopped(), meet)
        try:
            with slots.pinned(slot):
                own_log = log.with_suffix(f".{at + 1}.log")
                result = replace(held, seat=seat).run(
                    case, own_log, on_step if at == 0 else lambda _: None, processes, budget
                )
        except BaseException:
            barrier.abort()
            raise
        if result.status not in RAN:
            barrier.abort()
        return result

    with context.holding([case], on_step) as held, ThreadPoolExecutor(len(own)) as pool:
        try:
            copies = list(pool.map(copy, range(len(own)), own))
        finally:
            stop.set()
    return _joined(copies, ",".join(slot.name for slot in own))


def _joined(copies: list[Result], where: str) -> Result:
    if failed := next((copy for copy in copies if copy.status not in RAN), None):
        return failed.model_copy(update={"reason": f"on {failed.slot}, beside its copies: {failed.reason}"})
    metrics = merged([copy.metrics for copy in copies])
    if LATENCY in metrics and metrics[LATENCY].unit == "s" and all(copy.metrics[LATENCY].value > 0 for copy in copies):
        metrics |= measured({"joint_throughput": [sum(1 / copy.metrics[LATENCY].value for copy in copies)]})
    joined: dict[str, object] = {"metrics": metrics, "slot": where, "beside": [copies[0].case, *copies[0].beside]}
    joined["processes"] = [process for copy in copies for process in copy.processes]
    joined["warnings"] = list(dict.fromkeys(warning for copy in copies for warning in copy.warnings))
    joined["notes"] = [*copies[0].notes, f"{len(copies)} copies ran at once, and each has its own list of samples"]
    return copies[0].model_copy(update=joined)
