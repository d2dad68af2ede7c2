"""Does a run's tasks on this machine: one after another, or on all its slots at once."""

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace

from jitlap.host import slots
from jitlap.host.slots import Slot, SlotLease
from jitlap.measure.context import RunContext
from jitlap.pipeline.task import ScheduledTask

_LOOKAHEAD = 64


def spread(context: RunContext, tasks: Sequence[ScheduledTask]) -> None:
    if not context.slots:
        for scheduled in tasks:
            scheduled.on_done(scheduled.task.do(context, scheduled.log, scheduled.on_step))
        return
    queue = _Queue(tasks, context.slots)
    with ThreadPoolExecutor(len(context.slots)) as pool:
        try:
            working = [
                pool.submit(queue.work, replace(context, seat=SlotLease(slot, queue.stop.is_set)))
                for slot in context.slots
            ]
            for done in wait(working, return_when=FIRST_EXCEPTION).done:
                done.result()
        finally:
            queue.stop.set()


class _Queue:
    def __init__(self, tasks: Sequence[ScheduledTask], every: Sequence[Slot]) -> None:
        self.stop, self._lock = threading.Event(), threading.Lock()
        self._waiting, self._slots = deque(tasks), every
        self._is_built: dict[str, bool] = {}

    def work(self, context: RunContext) -> None:
        assert context.seat.slot
        with slots.pinned(context.seat.slot):
            while not self.stop.is_set() and (scheduled := self._take(context.seat.slot)):
                outcome = scheduled.task.do(context, scheduled.log, scheduled.on_step)
                with self._lock:
                    self._is_built[scheduled.task.cases[0].model] = True
                    scheduled.on_done(outcome)

    def _take(self, slot: Slot) -> ScheduledTask | None:
        """If it can, one whose model no other slot is still building."""
        with self._lock:
            fitting: list[int] = []
            for at, scheduled in enumerate(self._waiting):
                if slots.suits(slot, self._slots, scheduled.task.cases):
                    if self._is_built.get(scheduled.task.cases[0].model, True):
                        fitting = [at]
                        break
                    fitting.append(at)
                    if len(fitting) == _LOOKAHEAD:
                        break
            if not fitting:
                return None
            scheduled = self._waiting[fitting[0]]
            del self._waiting[fitting[0]]
            self._is_built.setdefault(scheduled.task.cases[0].model, False)
            return scheduled
