"""What the cases of one run share, and the way from a case to its result."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from jitlap.bundle.cache import Cache
from jitlap.record import secrets
from jitlap.record.case import Case
from jitlap.record.result import Result
from jitlap.runner import environment
from jitlap.runner.builds import Builds
from jitlap.runner.bundles import Bundles
from jitlap.runner.launch import Launcher
from jitlap.runner.log import Log
from jitlap.runner.trial import Ended, Trial


@dataclass(frozen=True)
class Method:
    """How every case of a run is measured."""

    processes: int
    budget: float
    max_memory: int | None


@dataclass(frozen=True)
class Bench:
    bundles: Bundles
    builds: Builds
    pass_env: Sequence[str]
    max_memory: int | None

    @classmethod
    @contextlib.contextmanager
    def open(cls, cache: Cache, pass_env: Sequence[str] = (), max_memory: int | None = None) -> Iterator["Bench"]:
        with contextlib.ExitStack() as holds:
            yield cls(Bundles(cache), Builds(cache, holds), pass_env, max_memory)
        cache.trim()

    @contextlib.contextmanager
    def trial(self, case: Case, log_path: Path, on_step: Callable[[str], None]) -> Iterator[Trial]:
        hidden = environment.of_case(case, self.pass_env, 1, own_python=True).secrets
        if "pip" in case.settings or "git" in case.settings:  # their tools see the whole environment
            hidden |= secrets.secret_values({name: value for name, value in os.environ.items() if name != "PWD"})
        with Log(log_path, hidden) as log, contextlib.ExitStack() as holds:
            log.say(case.name)
            yield Trial(Launcher(case, log, self.pass_env, self.max_memory, on_step), self.bundles, hidden, holds)

    def run(self, case: Case, log_path: Path, on_step: Callable[[str], None], processes: int, budget: float) -> Result:
        with self.trial(case, log_path, on_step) as trial:
            timed, allowance = [], trial.launcher.allowance()
            with contextlib.suppress(Ended):
                trial.equip(self.builds)
                timed = [trial.measure(allowance, budget) for _ in range(processes)]
            return trial.result(timed)
