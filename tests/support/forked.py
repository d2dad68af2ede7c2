"""Runs a `jitlap` command in a fork of a process that has imported jitlap, which saves most of a short one's time."""

import multiprocessing
import multiprocessing.forkserver
import os
import runpy
import sys
import tempfile
import threading
from pathlib import Path
from unittest import mock

_CONTEXT = multiprocessing.get_context("forkserver")
_STARTING = threading.Lock()
_READ_AT_START = ("FSSPEC_", "LC_", "LANG", "TZ", "PYTHONIO", "PYTHONUTF8")


def can_take(variables):
    """A fork would ignore some. Among them are those that point a cloud's client at a server on loopback."""
    return not any(name.startswith(_READ_AT_START) for name in variables)


class Command:
    """Has the part of `subprocess.Popen` that tests use. `prepare` is called in the fork, and must be picklable."""

    def __init__(self, arguments, folder, variables, prepare=None):
        environment = os.environ | variables
        assert can_take(variables) and not any(name.startswith("FSSPEC_") for name in environment)
        self._scratch = tempfile.TemporaryDirectory()
        self._streams = [Path(self._scratch.name, name) for name in ("out", "err")]
        for stream in self._streams:
            stream.touch()
        self._process = _CONTEXT.Process(target=_become, args=(arguments, folder, environment, self._streams, prepare))
        with _STARTING:
            _CONTEXT.set_forkserver_preload(["forked", "forked_imports"])
            with mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parent), OPENBLAS_NUM_THREADS="1"):
                multiprocessing.forkserver.ensure_running()
            # Or each fork would run pytest's script again.
            with mock.patch.object(sys.modules["__main__"], "__file__", None, create=True):
                self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if kind:
            self.kill()
        self.wait()

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    @property
    def out(self):
        """What it has printed so far."""
        return self._streams[0].read_text("utf-8")

    @property
    def err(self):
        return self._streams[1].read_text("utf-8")

    def send_signal(self, number):
        os.kill(self.pid, number)

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.returncode is not None, f"it is still going after {timeout} s"
        return self.returncode

    def communicate(self, timeout=None):
        self.wait(timeout)
        return self.out, self.err


def _become(arguments, folder, environment, streams, prepare):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    sys.path[:0] = [str(folder), *filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))]
    for number, stream in enumerate(streams, 1):
        os.dup2(os.open(stream, os.O_WRONLY | os.O_APPEND), number)
    if prepare:
        prepare()
    sys.argv = ["jitlap", *arguments]
    runpy.run_module("jitlap", run_name="__main__")
