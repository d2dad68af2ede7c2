"""Lets a child be a fork server: it imports a framework once, and each fork of it is a child of its own.

A fork has its own keeper, session, pipes and scratch folder. A server never runs a model or any code of the user's.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import signal
import socket
import tempfile
from collections.abc import Iterator
from mmap import PAGESIZE
from pathlib import Path

import numpy as np

from jitlap.worker import keeper, protocol

_SOCKET = "forks"
_FILE_MAPPING = re.compile(rb"^(\w+)-(\w+) r\S+ \S+ \S+ [1-9]", re.M)  # readable, and with an inode


@contextlib.contextmanager
def address(scratch: Path) -> Iterator[str]:
    """Of a server's socket. Its own path may be too long for an address."""
    folder = os.open(scratch, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{_SOCKET}"
    finally:
        os.close(folder)


class Forking:
    """The base class of a service that can be a fork server."""

    def preload(self, target: str) -> None:
        """Does once what every fork would start by doing."""
        raise NotImplementedError

    def listen(self, scratch: str) -> bool:
        """Says whether forks are safe. They would lack any other thread, such as a GPU driver's."""
        if (probe := os.fork()) == 0:  # OpenBLAS ends its threads at a fork, and starts them again when needed
            os._exit(0)
        os.waitpid(probe, 0)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for the keepers here
        self._scratch, self._listener = scratch, socket.socket(socket.AF_UNIX)
        with address(Path(scratch)) as path:
            self._listener.bind(path)
        self._listener.listen()
        return len(os.listdir("/proc/self/task")) == 1

    def fork(self, scratch: str) -> int:
        """Answers twice: with the new keeper's id, and on the pipes that were sent to the socket, with 0."""
        with self._listener.accept()[0] as connection:
            *streams, lifeline = files = socket.recv_fds(connection, 1, 4)[1]
        if pid := os.fork():
            for file in files:
                os.close(file)
            return pid
        os.setsid()
        self._listener.close()
        protocol.let_go_of_pipes()
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        keeper.keep(lifeline, scratch)
        protocol.take_over_pipes()
        for name, value in os.environ.items():  # TMPDIR, and what a library has derived from it
            if value.startswith(self._scratch):
                os.environ[name] = value.replace(self._scratch, scratch)
        tempfile.tempdir = None
        return 0


class MappedPages:
    """The pages of mapped files that are resident now. A fork lacks them, and its peak memory would leave them out."""

    def __init__(self) -> None:
        self._mappings = []
        with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
            for start, end in _FILE_MAPPING.findall(Path("/proc/self/maps").read_bytes()):
                first, count = int(start, 16) // PAGESIZE, (int(end, 16) - int(start, 16)) // PAGESIZE
                entries = np.frombuffer(os.pread(pagemap.fileno(), 8 * count, 8 * first), np.int64)
                pages = (ctypes.c_ubyte * (count * PAGESIZE)).from_address(first * PAGESIZE)
                self._mappings.append(
                    (np.frombuffer(memoryview(pages), np.uint8)[::PAGESIZE], entries < 0)
                )  # the top bit

    def touch(self) -> None:
        for first_bytes, is_resident in self._mappings:
            first_bytes[is_resident].sum()
