"""A child process under its keeper: its pipes, its log, and the limits on its time and memory."""

import contextlib
import os
import selectors
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import IO

import psutil

from jitlap.children.log import Log
from jitlap.host import limits
from jitlap.worker import keeper

_POLL_S = 0.1
_FAMILY_POLL_S = 2.0  # listing descendants reads the whole process table, so it is done less often
_LONGEST_LINE = 1 << 28


class TimeUp(Exception):
    pass


class MemoryUp(Exception):
    pass


@dataclass(frozen=True)
class Spawned:
    """A keeper, and our ends of its child's pipes."""

    pid: int
    stdin: IO[bytes]
    stdout: IO[bytes]
    stderr: IO[bytes] | None
    reap: Callable[[], object] = lambda: None


Spawn = Callable[[socket.socket, Path], Spawned]
"""Starts a keeper with that lifeline and that scratch folder."""


def spawning(command: Sequence[str], environment: dict[str, str], folder: Path, merged: bool = False) -> Spawn:
    """A program of its own. Its stderr may be `merged` into its stdout."""

    def spawn(lifeline: socket.socket, scratch: Path) -> Spawned:
        started = subprocess.Popen(
            [sys.executable, "-I", "-S", keeper.__file__, str(lifeline.fileno()), scratch, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if merged else subprocess.PIPE,
            bufsize=0,
            cwd=folder,
            env={"TMPDIR": str(scratch), **environment},
            pass_fds=[lifeline.fileno()],
            start_new_session=True,  # Ctrl-C is for jitlap alone to handle
        )
        assert started.stdin and started.stdout
        return Spawned(started.pid, started.stdin, started.stdout, started.stderr, started.wait)

    return spawn


class Process:
    """Its stdout is read line by line, and its stderr goes to the log. Its scratch folder is made `within` another."""

    def __init__(
        self, spawn: Spawn, log: Log, most_memory: int, is_stopped: Callable[[], bool], within: Path | None = None
    ) -> None:
        self.log, self.most_memory, self.is_stopped = log, most_memory, is_stopped
        self.status: int | None = None
        self.seconds = 0.0  # from its start to its end, once it has ended
        self.scratch = Path(tempfile.mkdtemp(prefix="" if within else "jitlap-", dir=within)).resolve()
        self._kills = limits.memory_kills()
        self._lifeline, other_end = socket.socketpair()
        try:
            with other_end:
                self._keeper = spawn(other_end, self.scratch)
        except BaseException:
            self._lifeline.close()
            shutil.rmtree(self.scratch, ignore_errors=True)
            raise
        self._stdin = self._keeper.stdin
        self._stdout, self._news = bytearray(), b""
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._keeper.stdout, selectors.EVENT_READ, self._stdout.extend)
        if self._keeper.stderr:
            self._selector.register(self._keeper.stderr, selectors.EVENT_READ, lambda data: self.log.write(data))
        self._selector.register(self._lifeline, selectors.EVENT_READ, self._hear)
        self._pid: int | None = None
        self._family: list[psutil.Process] = []
        self._listed = time.monotonic()
        self._polled = self._listed - _POLL_S  # a fork may end within one interval, so the first reading is at once
        self._is_abandoned = False

    def write(self, data: bytes) -> None:
        with contextlib.suppress(BrokenPipeError):  # the next read reports how it ended
            while data:
                data = data[self._stdin.write(data) :]

    def read_line(self, deadline: float) -> bytes | None:
        """The next line, or none once the process has ended. Raises `TimeUp` or `MemoryUp`."""
        searched = 0
        while (end := self._stdout.find(b"\n", searched)) < 0 and len(self._stdout) < _LONGEST_LINE:
            searched = len(self._stdout)
            if self.status is not None:
                if self._pump(0):
                    continue
                if not self._stdout:
                    return None
                break
            self._enforce(deadline)
            self._pump(min(_POLL_S, deadline - time.monotonic()))
        self._enforce(deadline)
        line = bytes(self._stdout[: end + 1 or None])
        del self._stdout[: len(line)]
        return line

    def send_signal(self, number: int) -> None:
        if self._pid is not None and self.status is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def set_paused(self, paused: bool) -> None:
        """Stops or continues its whole process group. Left running, an idle compiler's threads would spin."""
        if self._pid is not None and self.status is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGSTOP if paused else signal.SIGCONT)

    def can_pause(self, pid: int) -> bool:
        """Whether the process that knows itself by this id is in the group. One in a container is not."""
        while self._pid is None and self.status is None:  # a fork may answer before its keeper has named it
            self._pump(_POLL_S)
        try:
            return os.getpgid(pid) == self._pid and os.getsid(pid) == self._keeper.pid
        except OSError:
            return False

    def close_input(self) -> None:
        self._stdin.close()

    def abandon(self) -> None:
        """It will be killed without a wait, and what it prints is not logged."""
        self._is_abandoned = True

    def memory(self) -> int:
        """Resident now, with mapped files."""
        with contextlib.suppress(psutil.Error):
            return sum(member.memory_info().rss for member in psutil.Process(self._keeper.pid).children(recursive=True))
        return 0

    def own_memory(self) -> int:
        """With its share of the pages that other processes have too."""
        return sum(_proportional_memory(process) for process in self._family if process.pid == self._pid)

    def linger(self, seconds: float) -> None:
        """Logs what it prints for that long, or until it has ended."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and (self._pump(left if self.status is None else 0)):
            self.log.write(bytes(self._stdout))
            self._stdout.clear()

    @property
    def was_killed_for_memory(self) -> bool:
        return self.status == -signal.SIGKILL and limits.memory_kills() > self._kills

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            self._stdin.close()
            if error is None and not self._is_abandoned:
                self.set_paused(False)
                self.linger(2)
        finally:
            self._selector.close()
            if self._end_keeper():
                self._keeper.reap()
                shutil.rmtree(self.scratch, ignore_errors=True)  # in case someone killed the keeper
            elif not self._is_abandoned:  # stuck in a driver; the keeper finishes by itself
                self.log.say("the process has not ended 10 s after SIGKILL")
            for pipe in filter(None, (self._keeper.stdout, self._keeper.stderr)):
                pipe.close()

    def _end_keeper(self) -> bool:
        """Says whether it has ended, which closes its end of the lifeline."""
        with self._lifeline:
            self._lifeline.settimeout(10)
            try:
                self._lifeline.shutdown(socket.SHUT_WR)
                while self._lifeline.recv(64):
                    pass
            except OSError as error:
                return not isinstance(error, TimeoutError)
        return True

    def _pump(self, seconds: float) -> bool:
        """Takes in what is ready on any pipe. Returns whether anything was."""
        ready = self._selector.select(max(seconds, 0)) if self._selector.get_map() else []
        for key, _ in ready:
            take: Callable[[bytes], None] = key.data
            take(data := os.read(key.fd, 1 << 16))
            if not data:
                self._selector.unregister(key.fileobj)
        return bool(ready)

    def _hear(self, data: bytes) -> None:
        """The keeper sends the child's id, and then its exit status and its nanoseconds."""
        self._news += data
        numbers = [int(line) for line in self._news.split(b"\n")[:-1]]
        if numbers and self._pid is None:
            self._pid = numbers[0]
            with contextlib.suppress(psutil.Error):
                self._family = [psutil.Process(self._pid)]
        if len(numbers) > 2:
            self.status, self.seconds = numbers[1], numbers[2] / 1e9
        elif not data:  # someone killed the keeper itself
            if self._pid is not None:
                with contextlib.suppress(OSError):
                    os.killpg(self._pid, signal.SIGKILL)
            self.status = -signal.SIGKILL

    def _enforce(self, deadline: float) -> None:
        now = time.monotonic()
        if self.is_stopped():  # Ctrl-C reaches only the main thread
            raise KeyboardInterrupt
        if self.status is not None:
            return
        if now > deadline:
            raise TimeUp
        if self._pid is None or now - self._polled < _POLL_S:
            return
        self._polled = now
        if now - self._listed > _FAMILY_POLL_S:
            self._listed = now
            with contextlib.suppress(psutil.Error):
                self._family = psutil.Process(self._keeper.pid).children(recursive=True)
        # Forked processes share pages, which the quick sum counts once for each.
        if sum(map(_private_memory, self._family)) > self.most_memory and (
            len(self._family) == 1 or sum(map(_proportional_memory, self._family)) > self.most_memory
        ):
            raise MemoryUp


def _private_memory(process: psutil.Process) -> int:
    """Resident memory less mapped files, which the kernel can drop."""
    try:
        info = process.memory_info()
    except psutil.Error:
        return 0
    return int(info.rss - getattr(info, "shared", 0))


def _proportional_memory(process: psutil.Process) -> int:
    """Only Linux tells it without root. Elsewhere, shared pages count for each process."""
    with contextlib.suppress(psutil.Error):
        if psutil.LINUX:
            return min(int(process.memory_full_info().pss), _private_memory(process))
    return _private_memory(process)
