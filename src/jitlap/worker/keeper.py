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


def main() -> None:
    lifeline, scratch, command = int(sys.argv[1]), sys.argv[2], sys.argv[3:]
    os.set_inheritable(lifeline, False)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # orphans come here, even those that left the process group
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)

    start, child = time.perf_counter_ns(), os.fork()
    if child == 0:
        _become(command)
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
    _remove(scratch)


def _become(command: list[str]) -> None:
    try:
        os.setpgid(0, 0)
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        # When memory runs out, the kernel is to pick the child and not jitlap.
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
            file.write("1000")
        os.execvp(command[0], command)
    except OSError as error:
        os.write(2, os.fsencode(f"cannot run {command[0]}: {error.strerror}\n"))
    finally:
        os._exit(_CANNOT_RUN)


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
    import shutil  # only now, since every child waits for the imports above

    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
