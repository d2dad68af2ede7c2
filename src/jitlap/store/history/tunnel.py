"""A local port that leads to a database through OpenSSH, with the user's own keys, known hosts and config."""

import contextlib
import os
import select
import shlex
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from typing import IO

from jitlap.errors import HistoryError

VARIABLE = "JITLAP_SSH"

_PATIENCE_S = 30
_OPTIONS = (
    "BatchMode=yes",
    "ExitOnForwardFailure=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=15",
    "ControlPath=none",  # a shared connection would outlive ours, with the port open
    "PermitLocalCommand=yes",
    "LocalCommand=echo ready",  # which runs once the port is open
)
# Ends ssh when our end of its stdin closes, so that it goes even if jitlap is killed.
_TIED = 'exec 3<&0; (read -r _ <&3; kill 0) >/dev/null 2>&1 & exec "$@" </dev/null'


@contextlib.contextmanager
def tunnel(gateway: str, host: str, port: int) -> Iterator[int]:
    """`host` is the database's as the gateway knows it."""
    try:
        program = shlex.split(os.environ.get(VARIABLE, "")) or ["ssh"]
    except ValueError:
        raise HistoryError(f"{VARIABLE} has an open quote. Close it") from None
    if not shutil.which(program[0]):
        raise HistoryError(f"the tunnel needs {program[0]}, which is not on PATH. Install OpenSSH's client")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        local = probe.getsockname()[1]
    command = [*program, "-N", "-L", f"127.0.0.1:{local}:[{host}]:{port}", *(f"-o{option}" for option in _OPTIONS)]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            ["sh", "-c", _TIED, "sh", *command, f"ssh://{gateway}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        ) as ssh,
    ):
        assert ssh.stdout is not None
        if not (select.select([ssh.stdout], [], [], _PATIENCE_S)[0] and ssh.stdout.readline()):
            raise HistoryError(
                f"the tunnel through {gateway} did not open: {_last_line(log) or 'no answer'}. "
                f"Check that `ssh ssh://{gateway}` logs in without a question"
            )
        try:
            yield local
        except HistoryError as error:
            if "open failed" in (said := _last_line(log)):
                raise HistoryError(
                    f"{gateway} cannot reach {host}:{port}: {said}. Check the URL's host and port"
                ) from None
            raise error


def _last_line(log: IO[bytes]) -> str:
    log.seek(0)
    return log.read().decode(errors="replace").strip().rpartition("\n")[2].rstrip(".")
