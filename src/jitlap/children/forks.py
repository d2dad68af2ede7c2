"""Keeps a run's fork servers, so that a framework is imported once for many cases.

A server does the import and nothing else. Each builder, and each case's first worker on the CPU, is a fork of it, with
its own scratch folder and cold compiler caches. A fork touches the server's library pages first, so that its
`peak_memory` is that of a new process. Workers that repeat a case are new interpreters, since forks share a memory
layout. So are those of Inductor and tinygrad, which fix paths and options as they are imported, and any behind a
`launcher`. Idle servers are ended once they hold a tenth of the free memory.
"""

import contextlib
import functools
import os
import socket
import sys
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jitlap.children.child import Child, Fault
from jitlap.children.process import Spawn, Spawned
from jitlap.host import limits
from jitlap.worker import forking
from jitlap.worker.forking import Forking

Start = Callable[[Spawn | None, Path | None], contextlib.AbstractContextManager[Child]]
"""Starts a child in that way, with its scratch folder inside that one. With neither, it is a new interpreter."""

_SHARE_OF_MEMORY = 0.1  # of what is free, for the servers that no child is using


@dataclass
class _Server:
    child: Child | None = None  # none once it has proved unable
    holds: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    users: int = 0


class ForkServers:
    """A key includes the CPUs, which a case holds alone. So no two threads ask one server at a time."""

    def __init__(self) -> None:
        self._servers: dict[Hashable, _Server] = {}  # the least recently used first
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def child(
        self, key: Hashable, preloads: Sequence[str], start: Start, lend: Callable[[Child], Child]
    ) -> Iterator[Child]:
        """A child that has done the `preloads`, if a server can. `lend` makes a server answer to the present case.

        The server is itself a fork of the one that has done all but the last.
        """
        with contextlib.ExitStack() as stack:
            child = None
            if preloads:
                server = stack.enter_context(self._server(key, preloads, start, lend))
                child = server.child and _fork(server, lend(server.child), start, stack)
            yield child or stack.enter_context(start(None, None))

    def close(self) -> None:
        """Each server goes after those that are its forks."""
        while idle := [key for key, server in self._servers.items() if not server.users]:
            self._servers.pop(idle[0]).holds.close()

    @contextlib.contextmanager
    def _server(
        self, key: Hashable, preloads: Sequence[str], start: Start, lend: Callable[[Child], Child]
    ) -> Iterator[_Server]:
        own = key, frozenset(os.sched_getaffinity(0)), *preloads
        with self._lock:
            known = self._servers.pop(own, None)
            server = self._servers[own] = known or _Server()
            server.users += 1
        try:
            if not known:
                self._trim()
                with contextlib.ExitStack() as holds:
                    child = holds.enter_context(self.child(key, preloads[:-1], start, lend))
                    if _prepare(child, preloads[-1]):
                        server.child, server.holds = child, holds.pop_all()
                        server.holds.callback(child.process.abandon)
                        child.process.most_memory = sys.maxsize  # each of its forks has a limit of its own
            yield server
        finally:
            with self._lock:
                server.users -= 1

    def _trim(self) -> None:
        with self._lock:
            idle = {key: server.child for key, server in self._servers.items() if server.child and not server.users}
            sizes = {key: child.process.own_memory() for key, child in idle.items()}
            while sizes and sum(sizes.values()) > _SHARE_OF_MEMORY * limits.available_memory():
                del sizes[oldest := next(iter(sizes))]
                self._servers.pop(oldest).holds.close()


def _prepare(child: Child, preload: str) -> bool:
    """After a failed import, the case starts a new interpreter, where that fails in its proper place."""
    service: Forking = child.service
    try:
        service.preload(preload)
        return service.listen(str(child.process.scratch))
    except Fault as fault:
        if fault.status == "timeout":
            raise
        return False


def _fork(server: _Server, parent: Child, start: Start, stack: contextlib.ExitStack) -> Child | None:
    able, server.child = server.child, None  # a request that breaks off would leave it out of step
    try:
        child = stack.enter_context(start(functools.partial(_spawn, parent), parent.process.scratch))
    except (Fault, OSError):  # something has killed the server
        return None
    server.child = able
    child.receive()
    return child


def _spawn(parent: Child, lifeline: socket.socket, scratch: Path) -> Spawned:
    (its_in, stdin), (stdout, its_out), (stderr, its_err) = os.pipe(), os.pipe(), os.pipe()
    with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
        for end in (its_in, its_out, its_err):
            theirs.callback(os.close, end)
        streams = [ours.enter_context(open(*how, 0)) for how in ((stdin, "wb"), (stdout, "rb"), (stderr, "rb"))]
        with socket.socket(socket.AF_UNIX) as connection, forking.address(parent.process.scratch) as path:
            connection.connect(path)
            socket.send_fds(connection, [b"."], [its_in, its_out, its_err, lifeline.fileno()])
        service: Forking = parent.service
        pid = service.fork(str(scratch))
        ours.pop_all()
    return Spawned(pid, streams[0], streams[1], streams[2])
