"""Starts the children of one case."""

import contextlib
import functools
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from jitlap.children import child, environment, extras
from jitlap.children.child import Allowance, Child, Fault
from jitlap.children.environment import Environment
from jitlap.children.forks import ForkServers
from jitlap.children.log import Log
from jitlap.children.packed import Packed
from jitlap.children.process import Process, Spawn, spawning
from jitlap.host import limits
from jitlap.host.slots import SlotLease
from jitlap.record.case import Case
from jitlap.suite import registry
from jitlap.suite.resolve import interpreter
from jitlap.suite.settings import words
from jitlap.vcs.tree import Tree
from jitlap.worker.sources import CHECKOUT, IMPORT_ROOTS, LAST_ROOTS

_SHARE_OF_FREE_MEMORY = 0.9  # stops a runaway before the system starts to swap or to kill


@dataclass(frozen=True)
class Launcher:
    case: Case
    log: Log
    pass_env: Sequence[str]
    max_memory: int | None
    on_step: Callable[[str], None]
    seat: SlotLease
    packed: Packed | None = None
    forks: ForkServers | None = None
    venv: Path | None = None  # what `pip` came to
    tree: Tree | None = None  # what `git` came to
    in_tree: bool = False  # whether the children start there
    head_roots: Sequence[Path] = ()  # the working tree's, for the modules of a workload that comes from there
    workload_from_head: bool = False  # whether the workload is the working tree's, and only the compiler the tree's
    fixed_venv: Path | None = None  # has a release of the framework that the model is written in
    own_roots: Sequence[Path] = ()  # with no tree, the repository's folders that go first on Python's path
    is_built: bool = False  # whether the working tree is a copy in which `build` has run
    slicer_report: Path | None = None  # if set, a command runs in slices, with those whose reports are beside it
    is_filed: bool = True  # whether the result will stand under the working directory's commit

    @property
    def python(self) -> str:
        """The interpreter of the case's compiler."""
        if self.venv:
            return str(self.venv / "bin" / "python")
        if (text := self.case.settings.get("python")) is None:
            return sys.executable
        if (path := interpreter(str(text), self.case.folder)) is None and "launcher" not in self.case.settings:
            raise Fault("unavailable", f"the interpreter {text} is gone. Restore it, or change python")
        # Behind a launcher it may be in a container, where our PATH means nothing.
        return path if path and (os.sep in str(text) or "launcher" not in self.case.settings) else str(text)

    @property
    def folder(self) -> Path:
        """Where the children start."""
        return self.tree.folder_for(self.case.folder) if self.tree and self.in_tree else self.case.folder

    @property
    def checkout(self) -> Path | None:
        return self.tree.root if self.tree and self.tree.is_copy else None

    def allowance(self) -> Allowance:
        return Allowance(float(self.case.settings["timeout"]))

    def most_memory(self) -> int:
        return self.max_memory or int(_SHARE_OF_FREE_MEMORY * limits.available_memory())

    def environment(self, python: str, threads: int | None) -> Environment:
        roots = self.tree.import_roots if self.tree else self.own_roots
        own = (self.seat.slot.variables if self.seat.slot else {}) | (self.packed.variables if self.packed else {})
        own |= {CHECKOUT: str(self.checkout)} if self.checkout else {}
        chosen = environment.of_case(self.case, self.pass_env, threads, python == sys.executable, roots, own)
        if self.workload_from_head:  # the compiler is imported first, and then the workload's neighbours come first
            chosen.variables[IMPORT_ROOTS] = chosen.plain[IMPORT_ROOTS] = "0"
            chosen.variables[LAST_ROOTS] = chosen.plain[LAST_ROOTS] = os.pathsep.join(map(str, self.head_roots))
        return chosen

    def await_copies(self) -> None:
        if self.seat.barrier:
            self.seat.barrier()

    def prefixed(self, command: Sequence[str], variables: dict[str, str]) -> list[str]:
        """A launcher such as `docker run` passes no variables on, so they are also named behind it."""
        if (prefix := self.case.settings.get("launcher")) is None:
            return list(command)
        program, *arguments = words(str(prefix))
        if os.sep not in program and not shutil.which(program, path=variables.get("PATH")):
            raise Fault("unavailable", f"the launcher {program} is not on PATH. Install it, or change launcher")
        return [program, *arguments, "env", *(f"{name}={value}" for name, value in variables.items()), *command]

    def start(
        self,
        service: str,
        python: str,
        threads: int,
        plugins: Sequence[str],
        allowance: Allowance,
        preloads: Sequence[str] = (),
    ) -> contextlib.AbstractContextManager[Child]:
        """Starts a worker or a builder. With `preloads`, it may be a fork of a server that has done them."""
        chosen = self.environment(python, threads)
        command = self.prefixed(child.command(python, service, registry.origins(*plugins)), chosen.plain)
        explain = functools.partial(
            extras.explain,
            backend=str(self.case.settings["backend"]),
            python=python,
            from_pip=self.venv is not None and python == self.python,
            is_on_cuda=self.case.device_kind == "cuda",
        )

        @contextlib.contextmanager
        def start(spawn: Spawn | None, within: Path | None) -> Iterator[Child]:
            spawn = spawn or spawning(command, chosen.variables, self.folder)
            with Process(spawn, self.log, self.most_memory(), self.seat.is_stopped, within) as process:
                yield Child(process, allowance, self.on_step, explain)

        def lend(server: Child) -> Child:
            server.process.log, server.process.is_stopped = self.log, self.seat.is_stopped
            return Child(server.process, allowance, self.on_step)

        if self.forks is None or sys.platform != "linux" or "launcher" in self.case.settings:
            return start(None, None)
        return self.forks.child((*command, self.folder, frozenset(chosen.variables.items())), preloads, start, lend)

    def run(
        self,
        command: Sequence[str | Path],
        folder: Path,
        phase: str,
        doing: str,
        variables: dict[str, str] | None = None,
        allowance: Allowance | None = None,
        on_line: Callable[[bytes], None] = lambda _: None,
    ) -> float:
        """Runs a program to its end, and returns its seconds. `on_line` is shown its stdout and its stderr."""
        variables = environment.for_tools() if variables is None else variables
        spawn = spawning(list(map(str, command)), variables, folder, merged=True)
        with Process(spawn, self.log, self.most_memory(), self.seat.is_stopped) as process:
            Child(process, allowance or self.allowance(), self.on_step).follow(phase, doing, on_line)
        return process.seconds
