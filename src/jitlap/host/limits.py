"""How much memory and CPU this process may use, inside a container too."""

import contextlib
import math
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from jitlap.worker.resources import allowed_cores

_CGROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The physical cores within this process's affinity and CPU quota."""
    cores = len(allowed_cores()) if sys.platform == "linux" else psutil.cpu_count(logical=False) or 1
    quotas = [_numbers(folder / "cpu.max") for folder in _groups("")]
    quotas += [_numbers(f / "cpu.cfs_quota_us") + _numbers(f / "cpu.cfs_period_us") for f in _groups("cpu")]
    shares = [quota[0] / quota[1] for quota in quotas if len(quota) == 2 and quota[0] > 0]
    return max(1, math.floor(min([cores, *shares])))


def total_memory() -> int:
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _memory_groups())])


def available_memory() -> int:
    return max(0, min([psutil.virtual_memory().available, *(limit - used for limit, used in _memory_groups())]))


def memory_kills() -> int:
    """A count that grows when the kernel kills a process for lack of memory."""
    return _field(Path("/proc/vmstat"), "oom_kill")


def _memory_groups() -> Iterator[tuple[int, int]]:
    """Each limit, and the use under it that the kernel cannot reclaim."""
    for controller, name, used in (("", "memory.max", "anon"), ("memory", "memory.limit_in_bytes", "total_rss")):
        for folder in _groups(controller):
            for limit in _numbers(folder / name):
                yield limit, _field(folder / "memory.stat", used)


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group and those above it. Version 2 has one tree, whose controller is ""."""
    for line in read_or_empty(Path("/proc/self/cgroup")).splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (_CGROUPS / controller / folder for folder in (own, *own.parents))


def _numbers(path: Path) -> list[int]:
    return [int(word) for word in read_or_empty(path).split() if word.lstrip("-").isdigit()]


def _field(path: Path, name: str) -> int:
    match = re.search(rf"^{name} (\d+)$", read_or_empty(path), re.MULTILINE)
    return int(match[1]) if match else 0


def read_or_empty(path: Path) -> str:
    """For the files in which Linux describes itself, which other systems lack."""
    with contextlib.suppress(OSError):
        return path.read_text(errors="replace").strip()
    return ""
