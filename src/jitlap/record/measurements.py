"""The history's figures as columns, with what is needed to sort them into series and points."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple, get_args

import numpy as np
import numpy.typing as npt

from jitlap.record.case import WORKING_TREE, Settings, spell
from jitlap.record.job import JobRecord
from jitlap.record.machine import Machine
from jitlap.record.result import RAN, Result, Status
from jitlap.record.units import format_bytes

STATUSES: tuple[Status, ...] = get_args(Status)
BUILD_KEYS = ("git", "pip", "python")
KNOWN_FAILURE = "known failure"

_OF_THE_HOST = ("PYTHONPATH", "PATH", "LD_LIBRARY_PATH")


@dataclass(frozen=True)
class Context:
    """What a result ran with, besides its settings and its machine."""

    commit: str | None = None  # that `git` named
    build: str | None = None
    device: str | None = None
    workload: str | None = None  # its digest
    environment: dict[str, str] = field(default_factory=dict)
    machine: dict[str, Any] | None = None  # the fields of `RunFacts` that differ, where it is not the run's


@dataclass(frozen=True)
class RunFacts:
    id: str
    time: datetime | None
    commit: str | None
    branch: str | None
    dirty: bool
    suite: str | None
    host: str | None
    cpu: str | None
    cores: int | None
    gpu: str | None
    environment: dict[str, str]
    arguments: list[str] | None
    merge_base: str | None = None


class MetricFacts(NamedTuple):
    name: str
    unit: str
    better: str


@dataclass(frozen=True)
class Measurements:
    """A row for each figure, and one for each result with none. Runs are the oldest first, and rows in their order."""

    runs: list[RunFacts]
    cases: list[tuple[str, Settings]]
    contexts: list[Context]
    metrics: list[MetricFacts]
    reasons: dict[int, str]  # by row, of the results that did not run
    run: npt.NDArray[np.int64]
    case: npt.NDArray[np.int64]
    context: npt.NDArray[np.int64]
    status: npt.NDArray[np.int64]
    metric: npt.NDArray[np.int64]  # -1 for none
    value: npt.NDArray[np.float64]

    @cached_property
    def ran(self) -> npt.NDArray[np.bool_]:
        return np.isin(self.status, [STATUSES.index(status) for status in RAN])

    def status_at(self, row: int) -> Status:
        return STATUSES[int(self.status[row])]

    def context_at(self, row: int) -> Context:
        return self.contexts[int(self.context[row])]

    def environment(self, row: int) -> dict[str, str]:
        return self.runs[int(self.run[row])].environment | self.context_at(row).environment


def context_of(result: Result) -> Context | None:
    compiler, build, settings = result.compiler, result.build, result.settings
    if not (
        compiler or build or result.workload_digest or result.environment or result.machine or result.known_failure
    ):
        return None
    facts: dict[str, Any] = {
        f"env.{name}": text for name, text in result.environment.items() if name not in _OF_THE_HOST
    }
    facts |= {f"package {pin.partition('==')[0]}": pin.partition("==")[2] for pin in (build.packages if build else ())}
    facts |= {"interpreter": settings.get("python"), KNOWN_FAILURE: result.known_failure}
    facts |= {f"revision of {name}": commit for name, commit in result.revisions.items()}
    label = None
    if compiler:
        label = " ".join(filter(None, [compiler.name, compiler.version]))
        facts |= {"compiler": label, "Python": compiler.python, "C compiler": compiler.c_compiler}
        facts |= {f"opt.{name}": value for name, value in compiler.options.items()}
    elif build and build.packages:
        asked = str(settings.get("pip", "")).lower().replace("_", "-")
        named = [pin for pin in build.packages if pin.partition("==")[0].lower().replace("_", "-") in asked]
        label = " ".join(named or build.packages)
    elif "python" in settings:
        label = f"python={settings['python']}"
    commit = build.commit if build and settings.get("git") != WORKING_TREE else None
    environment = {name: spell(value) for name, value in facts.items() if value is not None}
    machine = hardware_of(result.machine) | {"environment": _system_of(result.machine)} if result.machine else None
    device = result.device.name if result.device else None
    return Context(commit, label, device, result.workload_digest, environment, machine)


def hardware_of(machine: Machine) -> dict[str, Any]:
    cores, gpu = machine.usable_cores or machine.logical_cores, ", ".join(gpu.name for gpu in machine.gpus)
    return {
        "host": machine.host,
        "cpu": machine.cpu,
        "gpu": gpu or None,
        "cores": cores if cores and 0 < cores < 2**31 else None,
    }


def environment_of(record: JobRecord) -> dict[str, str]:
    return _system_of(record.machine) | ({} if getattr(record, "imported", None) else {"jitlap": record.jitlap})


def _system_of(machine: Machine) -> dict[str, str]:
    memory = machine.memory and format_bytes(machine.memory)
    drivers = ", ".join(dict.fromkeys(gpu.driver for gpu in machine.gpus if gpu.driver))
    facts = {"system": machine.os, "governor": machine.governor, "memory": memory, "GPU driver": drivers}
    return {name: str(text) for name, text in facts.items() if text}
