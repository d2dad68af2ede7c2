"""Runs one case to its result."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from jitlap.record import secrets
from jitlap.record.case import Case
from jitlap.record.result import RAN, Result
from jitlap.runner import environment, timing, worker
from jitlap.runner.bundles import Bundles
from jitlap.runner.child import Fault
from jitlap.runner.launch import Launcher
from jitlap.runner.log import Log
from jitlap.runner.timing import Timed
from jitlap.runner.worker import Facts


@dataclass(frozen=True)
class Method:
    """How every case of a run is measured."""

    processes: int
    budget: float
    max_memory: int | None


@dataclass(frozen=True)
class Bench:
    bundles: Bundles
    method: Method
    pass_env: Sequence[str] = ()

    def run(self, case: Case, log_path: Path, on_step: Callable[[str], None]) -> Result:
        start, facts = time.monotonic(), Facts()
        hidden = environment.of_case(case, self.pass_env, 1, own_python=True).secrets
        result = Result(case=case.name, settings=case.public_settings, status="ok", log=_shown(log_path))
        with Log(log_path, hidden) as log:
            log.say(case.name)
            try:
                processes = self._measure(Launcher(case, log, self.pass_env, self.method.max_memory, on_step), facts)
            except Fault as fault:
                result.status, result.phase, result.reason = fault.status, fault.phase, _reason(fault, log_path)
                log.say(f"{result.status}: {fault.message}")
            else:
                result.metrics = timing.metrics(processes)
                result.processes = [process.conditions for process in processes]
                result.warnings = timing.warnings(processes, int(case.settings["threads"]))
        _add_facts(result, facts)
        _mark_known_failure(result, case)
        _scrub(result, hidden)
        result.seconds = round(time.monotonic() - start, 3)
        return result

    def _measure(self, launcher: Launcher, facts: Facts) -> list[Timed]:
        allowance, processes = launcher.allowance(), []
        for _ in range(self.method.processes):
            with worker.start(launcher, self.bundles, allowance, facts) as one:
                one.compile()
                processes.append(timing.time_worker(one, self.method.budget))
                one.check_again()
        return processes


def _reason(fault: Fault, log: Path) -> str:
    if fault.doing is None or fault.status in ("unsupported", "unavailable"):
        return fault.message
    return f"while {fault.doing}: {fault.message.rstrip('.')}. Log: {_shown(log)}"


def _shown(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def _add_facts(result: Result, facts: Facts) -> None:
    result.compiler, result.environment = facts.compiler, facts.environment
    if facts.bundle:
        result.bundle, result.notes = facts.bundle.folder.name, list(facts.bundle.notes)
        result.warnings += facts.bundle.warnings
    if facts.check:
        result.accuracy = facts.check.accuracy
        result.warnings += facts.check.warnings
        if facts.check.doubt and result.status == "ok":
            result.status, result.reason = "unchecked", facts.check.doubt
        if (tolerance := result.accuracy.tolerance) is not None:
            result.notes.append(f"checked with tolerance={tolerance:g}, in place of the derived limit")


def _mark_known_failure(result: Result, case: Case) -> None:
    if (known := case.known_failure) is None or result.status == "unavailable":
        return
    if result.status in RAN or known.status in (None, result.status):
        result.known_failure = known.reason
        if result.status == "ok":
            result.warnings.append(f"this known failure now passes. Remove it from the suite: {known.reason}")
    else:
        result.warnings.append(f"the suite knows this case as {known.status}, not as {result.status}: {known.reason}")


def _scrub(result: Result, hidden: set[str]) -> None:
    """Hides secrets in all the text that came from the children."""
    result.reason = result.reason and secrets.scrub(result.reason, hidden)
    result.warnings = [secrets.scrub(warning, hidden) for warning in dict.fromkeys(result.warnings)]
    result.notes = [secrets.scrub(note, hidden) for note in result.notes]
    if result.compiler:
        options = result.compiler.options
        options |= {key: secrets.scrub(value, hidden) for key, value in options.items() if isinstance(value, str)}
