"""Does a run's tasks on this machine: one after another, or on all its slots at once."""

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace

from jitlap.host import slots
from jitlap.host.slots import Slot, SlotLease
from jitlap.measure.context import RunContext
from jitlap.pipeline.task import Errand

_LOOKAHEAD = 64


def spread(context: RunContext, errands: Sequence[Errand]) -> None:
    if not context.slots:
        for errand in errands:
            errand.on_done(errand.task.do(context, errand.log, errand.on_step))
        return
    queue = _Queue(errands, context.slots)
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
    def __init__(self, errands: Sequence[Errand], every: Sequence[Slot]) -> None:
        self.stop, self._lock = threading.Event(), threading.Lock()
        self._waiting, self._slots = deque(errands), every
        self._is_built: dict[str, bool] = {}

    def work(self, context: RunContext) -> None:
        assert context.seat.slot
        with slots.pinned(context.seat.slot):
            while not self.stop.is_set() and (errand := self._take(context.seat.slot)):
                outcome = errand.task.do(context, errand.log, errand.on_step)
                with self._lock:
                    self._is_built[errand.task.cases[0].model] = True
                    errand.on_done(outcome)

    def _take(self, slot: Slot) -> Errand | None:
        """If it can, one whose model no other slot is still building."""
        with self._lock:
            fitting: list[int] = []
            for at, errand in enumerate(self._waiting):
                if slots.suits(slot, self._slots, errand.task.cases):
                    if self._is_built.get(errand.task.cases[0].model, True):
                        fitting = [at]
                        break
                    fitting.append(at)
                    if len(fitting) == _LOOKAHEAD:
                        break
            if not fitting:
                return None
            errand = self._waiting[fitting[0]]
            del self._waiting[fitting[0]]
            self._is_built.setdefault(errand.task.cases[0].model, False)
            return errand
