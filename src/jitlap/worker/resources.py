"""The cores and memory of this process."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import re
import resource
import sys
from pathlib import Path
from time import perf_counter_ns, process_time_ns

from jitlap.worker.errors import TooLarge

_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
_room: int | None = None


def allowed_cpus() -> list[int]:
    if sys.platform == "linux":
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def allowed_cores() -> list[list[int]]:
    """The CPUs that this process may use, grouped by physical core where the system tells."""
    cores: dict[str, list[int]] = {}
    for cpu in allowed_cpus():
        cores.setdefault(core_of(cpu), []).append(cpu)
    return list(cores.values())


@functools.cache
def core_of(cpu: int) -> str:
    try:
        return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text().strip()
    except OSError:
        return str(cpu)


def confine(count: int) -> list[int] | None:
    """Confines every thread to `count` CPUs, on separate cores if possible. Returns none where the system cannot."""
    if sys.platform != "linux":
        return None
    ranked = sorted((sibling, cpu) for core in allowed_cores() for sibling, cpu in enumerate(core))
    cpus = [cpu for _, cpu in ranked[:count]]
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cpus)
    return cpus


def current_cpu() -> int | None:
    return int(_LIBC.sched_getcpu()) if _LIBC else None


def move_to(cpu: int | None) -> None:
    """Moves this thread to a CPU, and leaves it free to move on."""
    if sys.platform == "linux" and cpu in (allowed := os.sched_getaffinity(0)) and cpu != current_cpu():
        os.sched_setaffinity(0, {cpu})
        os.sched_setaffinity(0, allowed)


def queued_ns() -> int:
    """How long this process's threads have waited for a CPU. Zero where the system does not tell."""
    return sum(_queued_ns(f"self/task/{thread}") for thread in os.listdir("/proc/self/task")) if _LIBC else 0


def _queued_ns(thread: str) -> int:
    with contextlib.suppress(OSError), open(f"/proc/{thread}/schedstat", "rb", buffering=0) as file:
        return int(file.read().split()[1])
    return 0


class Delay:
    """How long other programs keep this thread from a CPU, from now on."""

    def __init__(self) -> None:
        self._queued, self._wall, self._used = _queued_ns("thread-self"), perf_counter_ns(), process_time_ns()

    def ns(self) -> int:
        """No more than the CPU time that this process left unused, so that queueing behind its own threads is none."""
        unused = len(allowed_cpus()) * (perf_counter_ns() - self._wall) - (process_time_ns() - self._used)
        return max(min(_queued_ns("thread-self") - self._queued, unused), 0)


def peak_memory() -> int:
    """The highest resident memory so far, in bytes."""
    # On Linux, getrusage starts from the size of the parent at the fork. VmHWM starts afresh.
    with contextlib.suppress(OSError):
        if match := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(match[1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def limit_room(size: int) -> None:
    """Tells this process the bytes at which it would be stopped."""
    global _room
    _room = size


def has_room_limit() -> bool:
    return _room is not None


def need_room(size: int, what: str) -> None:
    if _room is not None and size > _room:
        raise TooLarge(
            f"{what} takes {size / 1e9:,.1f} GB, more than the {_room / 1e9:,.1f} GB of memory that it may have. "
            "Choose a smaller model, or a machine with more memory"
        )
