"""Stands between jitlap and each child, so that no child outlives jitlap, even after SIGKILL.

    python -I -S keeper.py LIFELINE_FD SCRATCH COMMAND...

The lifeline is a socket whose other end only jitlap holds. The keeper writes the child's process id to it, and later
its exit status and its nanoseconds. When that socket closes, however that comes about, the keeper kills the child and
all that the child started, and removes the scratch folder.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import signal
import sys
import time

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_CANNOT_RUN = 127
_HEARD = (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


def main() -> None:
    lifeline, scratch, command = int(sys.argv[1]), sys.argv[2], sys.argv[3:]
    keep(lifeline, scratch)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        os.write(2, os.fsencode(f"cannot run {command[0]}: {error.strerror}\n"))
    finally:
        os._exit(_CANNOT_RUN)


def keep(lifeline: int, scratch: str) -> None:
    """Forks, and returns in the child alone. This process becomes its keeper."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # orphans come here, even those that left the process group
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in _HEARD:
        signal.signal(number, lambda *_: None)
    start, child = time.perf_counter_ns(), os.fork()
    if child:
        try:
            _watch(child, start, lifeline, signals)
            _remove(scratch)
        finally:
            os._exit(0)
    signal.set_wakeup_fd(-1)
    for number in _HEARD:
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
    for file in (lifeline, signals, wake):
        os.close(file)
    os.setpgid(0, 0)
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # When memory runs out, the kernel is to pick the child and not jitlap.
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")


def _watch(child: int, start: int, lifeline: int, signals: int) -> None:
    with contextlib.suppress(OSError):
        os.setpgid(child, child)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)
    _tell(lifeline, child)

    status = None
    while lifeline not in select.select([lifeline, signals], [], [])[0]:
        if set(os.read(signals, 4096)) != {signal.SIGCHLD}:
            break
        if status is None and (status := _reap(child)) is not None:
            elapsed = time.perf_counter_ns() - start
            _kill_all(child)
            _tell(lifeline, status, elapsed)
    if status is None:
        _kill_all(child)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def _tell(lifeline: int, *numbers: int) -> None:
    with contextlib.suppress(OSError):
        os.write(lifeline, b"".join(b"%d\n" % number for number in numbers))


def _reap(child: int) -> int | None:
    """Collects every process that has ended. Gives the child's exit status if it is among them."""
    status = None
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                status = os.waitstatus_to_exitcode(ended[1])
    return status


def _kill_all(child: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-1, os.WNOHANG)  # raises once none is left, which spares the search
            for orphan in _children():
                with contextlib.suppress(OSError):
                    os.kill(orphan, signal.SIGKILL)
            os.wait()


def _children() -> list[int]:
    pids = []
    for name in os.listdir("/proc") if sys.platform == "linux" else []:
        if name.isdigit():
            with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
                if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    pids.append(int(name))
    return pids


def _remove(folder: str) -> None:
    try:
        os.rmdir(folder)
    except OSError:
        import shutil  # only now, since it takes longer than all else that a keeper does

        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
