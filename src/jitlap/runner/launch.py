"""Starts the children of one case."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from jitlap.record.case import Case
from jitlap.runner import child, environment, extras, limits
from jitlap.runner.child import Allowance, Child, Fault
from jitlap.runner.environment import Environment
from jitlap.runner.log import Log
from jitlap.runner.process import Process
from jitlap.suite import registry
from jitlap.suite.resolve import interpreter

_SHARE_OF_FREE_MEMORY = 0.9  # stops a runaway before the system starts to swap or to kill


@dataclass(frozen=True)
class Launcher:
    case: Case
    log: Log
    pass_env: Sequence[str]
    max_memory: int | None
    on_step: Callable[[str], None]

    @property
    def python(self) -> str:
        """The interpreter of the case's compiler."""
        if (text := self.case.settings.get("python")) is None:
            return sys.executable
        if (path := interpreter(str(text), self.case.folder)) is None:
            raise Fault("unavailable", f"the interpreter {text} is gone. Restore it, or change python")
        return path

    def allowance(self) -> Allowance:
        return Allowance(float(self.case.settings["timeout"]))

    def most_memory(self) -> int:
        return self.max_memory or int(_SHARE_OF_FREE_MEMORY * limits.available_memory())

    def environment(self, python: str, threads: int) -> Environment:
        return environment.of_case(self.case, self.pass_env, threads, own_python=python == sys.executable)

    @contextlib.contextmanager
    def start(
        self, service: str, python: str, threads: int, plugins: Sequence[str], allowance: Allowance
    ) -> Iterator[Child]:
        command = child.command(python, service, registry.origins(*plugins))
        variables = self.environment(python, threads).variables
        with Process(command, variables, self.case.folder, self.log, self.most_memory()) as process:
            try:
                yield Child(process, allowance, self.on_step)
            except Fault as fault:
                explained = extras.explain(fault, str(self.case.settings["backend"]), python)
                explained.module = None  # it has been dealt with, for the interpreter that lacks it
                raise explained from None
