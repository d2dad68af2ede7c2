"""Runs a command in slices of time, in turn with any other that is run with the same folder. It needs Linux.

    python -I -S slicer.py FOLDER NAME COMMAND...

It ends as the command did, and leaves a report in FOLDER/NAME. A slice ends only while the command wants a CPU, so
that its sleeps and its waits for a disk count in full.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import resource
import signal
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TypedDict

_SLICE_S = 0.02
_PR_SET_CHILD_SUBREAPER = 36
_STATE, _PARENT, _CPU = 0, 1, 36  # among the fields of /proc/PID/stat that follow the name
_GONE = ["X", "0"]
_PLAIN_DEVICES = ("/dev/null", "/dev/zero", "/dev/urandom", "/dev/random", "/dev/shm/")


class Report(TypedDict):
    seconds: float  # of all its slices
    awake: float  # the share of the time in which it wanted a CPU
    written: int  # bytes
    memory: int  # the peak of its largest process
    reaches_out: bool  # to a socket, a device or another user's process, whose work goes on while it is stopped


class Family:
    """The descendants of this process."""

    def __init__(self) -> None:
        self._is_ours = {str(os.getpid()): True}
        self._stopped: set[str] = set()
        self.reaches_out = False

    def members(self) -> set[str]:
        pids = [name for name in os.listdir("/proc") if name.isdigit()]
        self._is_ours = {pid: self._is_ours[pid] for pid in pids if pid in self._is_ours}
        return set(filter(self._descends, pids)) - {str(os.getpid())}

    def threads(self) -> list[str]:
        return [f"{pid}/task/{thread}" for pid in self.members() for thread in _list(pid, "task")]

    def running(self) -> dict[str, int]:
        """The threads that want a CPU, each with the one that it is on."""
        states = {thread: _status(thread) for thread in self.threads()}
        return {thread: int(fields[_CPU]) for thread, fields in states.items() if fields[_STATE] == "R"}

    def resume(self, threads: Iterable[str], cpus: Sequence[int]) -> None:
        """Wakes these threads on those CPUs, since cores differ in speed. They are then free to move on."""
        allowed, masks = os.sched_getaffinity(0), {}
        spare = allowed - set(cpus)  # from where this process frees them at once
        os.sched_setaffinity(0, spare or allowed)
        for thread, cpu in zip(map(int, map(os.path.basename, threads)), cpus if spare else (), strict=False):
            with contextlib.suppress(OSError):
                if cpu in (mask := os.sched_getaffinity(thread)):
                    masks[thread] = mask
                    os.sched_setaffinity(thread, {cpu})
        self._send(self._stopped, signal.SIGCONT)
        for thread, mask in (*masks.items(), (0, allowed)):
            with contextlib.suppress(OSError):
                os.sched_setaffinity(thread, mask)
        self._stopped = set()

    def look_at_files(self) -> None:
        for link in (f"/proc/{pid}/fd/{file}" for pid in self.members() for file in _list(pid, "fd")):
            with contextlib.suppress(OSError):
                target = os.readlink(link)
                self.reaches_out |= target.startswith(("socket:", "/dev/")) and not target.startswith(_PLAIN_DEVICES)

    def stop(self) -> None:
        while new := self.members() - self._stopped:  # one may have been forked meanwhile
            self._send(new, signal.SIGSTOP)
            self._stopped |= new

    def _send(self, pids: Iterable[str], number: int) -> None:
        for pid in pids:
            try:
                os.kill(int(pid), number)
            except OSError as error:
                self.reaches_out |= isinstance(error, PermissionError)

    def _descends(self, pid: str) -> bool:
        if pid not in self._is_ours:
            self._is_ours[pid] = (parent := _status(pid)[_PARENT]) != "0" and self._descends(parent)
        return self._is_ours[pid]


def _status(task: str) -> list[str]:
    try:
        with open(f"/proc/{task}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].decode().split() or _GONE
    except OSError:
        return _GONE


def _list(pid: str, folder: str) -> list[str]:
    try:
        return os.listdir(f"/proc/{pid}/{folder}")
    except OSError:
        return []


@contextlib.contextmanager
def _turn(folder: str) -> Iterator[list[int]]:
    """Gives the CPUs on which the last turn ended, to be updated.

    Whoever waits for the baton holds the gate, so the other cannot take two turns in a row.
    """
    with open(f"{folder}/baton", "a+") as baton:
        with open(f"{folder}/gate", "a") as gate:
            fcntl.flock(gate, fcntl.LOCK_EX)
            fcntl.flock(baton, fcntl.LOCK_EX)
        baton.seek(0)
        yield (cpus := json.loads(baton.read() or "[]"))
        baton.truncate(0)
        json.dump(cpus, baton)


def _wait(child: int) -> int | None:
    """For one slice. Gives the exit status if it has ended."""
    deadline = time.monotonic() + _SLICE_S
    while (left := deadline - time.monotonic()) > 0:
        signal.sigtimedwait([signal.SIGCHLD], left)
        if (ended := os.waitpid(child, os.WNOHANG))[0]:
            return os.waitstatus_to_exitcode(ended[1])
    return None


def main() -> None:
    folder, name, *command = sys.argv[1:]
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    family, child, status, seconds, slices, naps = Family(), 0, None, 0.0, 0, 0
    running: dict[str, int] = {}
    family.members()  # the first look is the slow one
    while status is None:
        with _turn(folder) as cpus:
            start = time.perf_counter()
            family.resume(running, cpus)
            child = child or os.posix_spawnp(command[0], command, os.environ, setsigmask=[], setsigdef=[signal.SIGPIPE])
            family.look_at_files()
            while (status := _wait(child)) is None and not (running := family.running()):
                naps += 1
            family.stop()
            cpus[:] = set(running.values())
            seconds, slices = seconds + time.perf_counter() - start, slices + 1
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    written, memory = 512 * usage.ru_oublock, 1024 * usage.ru_maxrss
    report = Report(
        seconds=seconds, awake=slices / (slices + naps), written=written, memory=memory, reaches_out=family.reaches_out
    )
    with open(f"{folder}/{name}", "w") as file:
        json.dump(report, file)
    if status < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status)


if __name__ == "__main__":
    main()
