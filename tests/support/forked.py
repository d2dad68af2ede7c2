"""Runs a `jitlap` command in a fork of a process that has imported jitlap, which saves most of a short one's time."""

import multiprocessing
import multiprocessing.forkserver
import os
import pkgutil
import runpy
import sys
import tempfile
import threading
from pathlib import Path
from unittest import mock

import jitlap

_CONTEXT = multiprocessing.get_context("forkserver")
_STARTING = threading.Lock()
_OF_CHILDREN = ("backends", "bundle", "drivers", "worker", "workloads")
_LIBRARIES = ["alembic.command", "jinja2", "rich.progress", "sqlalchemy.dialects.sqlite", "scipy.special"]


class Command:
    """Has the part of `subprocess.Popen` that tests use. Its output can be read once it has ended."""

    def __init__(self, arguments, folder, environment):
        self._scratch = tempfile.TemporaryDirectory()
        self._streams = [Path(self._scratch.name, name) for name in ("out", "err")]
        self._process = _CONTEXT.Process(target=_become, args=(arguments, folder, environment, self._streams))
        with _STARTING:
            _CONTEXT.set_forkserver_preload(["forked_imports"])
            with mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parent)):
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

    def send_signal(self, number):
        os.kill(self.pid, number)

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.returncode is not None, f"it is still going after {timeout} s"
        return self.returncode

    def communicate(self, timeout=None):
        self.wait(timeout)
        return tuple(stream.read_text("utf-8") for stream in self._streams)


def import_all():
    """What the main process of a command may import, less the optional libraries."""
    root = Path(jitlap.__file__).parent
    for path in sorted(root.rglob("*.py")):
        parts = path.relative_to(root).with_suffix("").parts
        if parts[0] not in _OF_CHILDREN and not {"cluster", "migrations", "__init__", "__main__"} & set(parts):
            pkgutil.resolve_name(".".join(["jitlap", *parts]))
    for name in _LIBRARIES:
        pkgutil.resolve_name(name)


def _become(arguments, folder, environment, streams):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    sys.path[:0] = [str(folder), *filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))]
    for number, stream in enumerate(streams, 1):
        os.dup2(os.open(stream, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    sys.argv = ["jitlap", *arguments]
    runpy.run_module("jitlap", run_name="__main__")
