"""Measures how busy other programs kept the machine."""

import time

import psutil

from jitlap.worker.resources import allowed_cpus

_IDLE = ("idle", "iowait", "guest", "guest_nice")  # guest time is already part of user time
_ACCOUNTING_S = 0.05  # the system counts CPU time in ticks of up to 10 ms


class LoadMeter:
    def __init__(self) -> None:
        self._start, self._busy, self._own = time.monotonic(), _busy_seconds(), time.thread_time()

    def stop(self) -> None:
        self._seconds = time.monotonic() - self._start
        self._busy = _busy_seconds() - self._busy - (time.thread_time() - self._own)

    def other_cores(self, workers_seconds: float) -> float:
        """The mean number of our CPUs that were busy with other work, or taken away by the hypervisor."""
        others = self._busy - workers_seconds
        return others / self._seconds if others > _ACCOUNTING_S else 0.0


def is_busy(other_cores: float, threads: int) -> bool:
    """Spare cores absorb some other work, though it still shares the caches and the memory bus."""
    return other_cores > 0.25 + 0.25 * max(0, len(allowed_cpus()) - threads)


def _busy_seconds() -> float:
    allowed = set(allowed_cpus())
    times = [cpu._asdict() for index, cpu in enumerate(psutil.cpu_times(percpu=True)) if index in allowed]
    return float(sum(seconds for cpu in times for kind, seconds in cpu.items() if kind not in _IDLE))
