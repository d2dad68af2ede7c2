"""A user whose builders and workers are forks of servers that have imported their libraries.

Those imports take most of a small case's time. A fork runs jitlap's own keeper and child from their first line, as real
processes with their own pipes. A server starts at first need, and all xdist workers share it until the test run ends.
"""

import contextvars
import fcntl
import hashlib
import json
import os
import socket
import subprocess
import sys
import types
from dataclasses import dataclass
from pathlib import Path

import preloads
import warm_server
from users import User

from jitlap.children import launch, process
from jitlap.worker import boot, keeper
from jitlap.worker.sources import IMPORT_ROOTS

_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_LATE = ("TMPDIR", "PYTHONPATH", "JITLAP_", *_THREAD_COUNTS)
"""The variables in which the forks of one server may differ. Libraries read others as they are imported."""


class WarmUser(User):
    """A test of imports, memory, threads or kills takes its `cold` twin, whose children start as any user's do."""

    def __init__(self, folder, servers):
        super().__init__(folder)
        self.servers, self.cold = servers, User(folder)

    def fork(self, *arguments, env=None):
        """With variables that would need servers of their own, it is quicker to start cold."""
        is_warm = sys.platform == "linux" and all(name.startswith(_LATE) for name in env or {})
        return super().fork(*arguments, env=env, prepare=self.servers.take_over if is_warm else None)


@dataclass
class Servers:
    """Those whose sockets are in `folder`. They end with the process `owner`."""

    folder: Path
    owner: int

    @classmethod
    def of_this_run(cls, tmp_path_factory):
        if "PYTEST_XDIST_WORKER" in os.environ:
            return cls(tmp_path_factory.getbasetemp().parent / "servers", os.getppid())
        return cls(tmp_path_factory.getbasetemp() / "servers", os.getpid())

    def take_over(self):
        """From now on, the jitlap in this process gets forks for the builders and workers of its own interpreter."""
        chosen, plain_start = contextvars.ContextVar("preload"), launch.Launcher.start

        def start(launcher, service, *others, **named):
            chosen.set(preloads.choose(str(service), launcher.case.settings))
            return plain_start(launcher, service, *others, **named)

        def popen(command, **how):
            arguments = command[command.index(keeper.__file__) :]
            is_plain = arguments[3:5] == [sys.executable, boot.__file__] and IMPORT_ROOTS not in how["env"]
            if is_plain and (preload := chosen.get()):
                return _Keeper(self._connect(preload, how["env"]), arguments, how["cwd"], how["env"], *how["pass_fds"])
            return subprocess.Popen(command, **how)

        launch.Launcher.start = start
        process.subprocess = types.SimpleNamespace(**vars(subprocess) | {"Popen": popen})

    def _connect(self, preload, env):
        fixed = {name: value for name, value in sorted(env.items()) if not name.startswith(_LATE)}
        home = self.folder / f"{preload}-{hashlib.sha256(repr(fixed).encode()).hexdigest()[:8]}"
        home.mkdir(parents=True, exist_ok=True)
        with open(home / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (home / "socket").exists():
                command = [sys.executable, "-P", warm_server.__file__, preloads.__file__, preload, str(self.owner)]
                how = {"cwd": home, "env": fixed | {"TMPDIR": str(home)}, "start_new_session": True}
                started = subprocess.run(command, input="", capture_output=True, text=True, **how)
                assert started.returncode == 0, started.stderr
        connection, handle = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET), os.open(home, os.O_RDONLY)
        connection.connect(f"/proc/self/fd/{handle}/socket")  # its own path may be too long for an address
        os.close(handle)
        return connection


class _Keeper:
    """As much of `subprocess.Popen` as jitlap uses."""

    def __init__(self, connection, arguments, folder, env, lifeline):
        self._connection = connection
        (its_in, stdin), (stdout, its_out), (stderr, its_err) = os.pipe(), os.pipe(), os.pipe()
        request = json.dumps({"arguments": arguments, "folder": folder, "env": env}, default=str)
        socket.send_fds(connection, [request.encode()], [its_in, its_out, its_err, lifeline])
        for end in (its_in, its_out, its_err):
            os.close(end)
        self.stdin, self.stdout, self.stderr = map(os.fdopen, (stdin, stdout, stderr), ("wb", "rb", "rb"), (0, 0, 0))
        self.pid = int(connection.recv(32))

    def wait(self):
        with self._connection:
            self._connection.recv(32)
