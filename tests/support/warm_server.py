"""Runs one function of preloads.py, and then forks a keeper for each request from warm.py.

    python -P warm_server.py PRELOADS_FILE FUNCTION OWNER_PID

It imports no file of the tests, since a builder would take that for a part of the user's model.
"""

import contextlib
import gc
import json
import os
import runpy
import select
import socket
import sys
import tempfile
import traceback


def main(preloads, function, owner):
    gc.disable()
    runpy.run_path(preloads)[function]()
    gc.freeze()
    gc.enable()
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind("socket")
    listener.listen()
    with open("log", "w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    if os.fork() == 0:  # and the end of the parent says that the server is ready
        _serve(listener, os.pidfd_open(int(owner)))
    os._exit(0)


def _serve(listener, owner):
    """Answers with the keeper's process id, and later with its exit status."""
    keepers = {}
    while owner not in (ready := select.select([listener, owner, *keepers], [], [])[0]):
        for handle in keepers.keys() & ready:
            pid, connection = keepers.pop(handle)
            _tell(connection, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            connection.close()
            os.close(handle)
        if listener in ready:
            connection, _ = listener.accept()
            request, files, _, _ = socket.recv_fds(connection, 1 << 18, 4)
            if (pid := os.fork()) == 0:
                for inherited in (listener, connection, *(other for _, other in keepers.values())):
                    inherited.close()
                _exit_after(_keep, request, *files)
            for file in files:
                os.close(file)
            keepers[os.pidfd_open(pid)] = pid, connection
            _tell(connection, pid)


def _tell(connection, number):
    with contextlib.suppress(OSError):  # a test may have killed its jitlap
        connection.send(b"%d" % number)


def _keep(request, stdin, stdout, stderr, lifeline):
    """Gives this fork what a new keeper would have got, and runs it."""
    request = json.loads(request)
    os.setsid()
    os.chdir(request["folder"])
    for number, stream in enumerate((stdin, stdout, stderr)):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.pop("TORCHINDUCTOR_CACHE_DIR", None)  # which PyTorch has set to a place in the server's TMPDIR
    os.environ.update(request["env"])
    tempfile.tempdir = None
    sys.path[:0] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    keeper, _, scratch, _, *sys.argv = request["arguments"]
    runpy.run_path(keeper)["keep"](lifeline, scratch)
    runpy.run_path(sys.argv[0], run_name="__main__")


def _exit_after(function, *arguments):
    try:
        function(*arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
