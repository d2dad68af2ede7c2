"""Says which backends and devices work here, by sending a small model through each."""

from dataclasses import replace

from jitlap.host.gpus import KINDS
from jitlap.host.machine import machine
from jitlap.measure.context import RunContext, prepared_cache
from jitlap.pipeline.choice import Names, choose, listed
from jitlap.record.base import Record
from jitlap.record.machine import Machine
from jitlap.record.progress import CaseProgress, Progress
from jitlap.record.result import Compiler, Status
from jitlap.suite import registry
from jitlap.suite.flags import Given


class Diagnosis(Record):
    backend: str
    device: str
    status: Status
    reason: str | None
    compiler: Compiler | None


class Health(Record):
    machine: Machine
    backends: list[Diagnosis]


def doctor(backends: Names = (), *, settings: Given | None = None, progress: Progress | None = None) -> Health:
    """Tries `backends`, or all of them, on the CPU and on each kind of GPU that the machine has.

    Each one that does not work has a reason, with the command that mends it where there is one.
    """
    here, cache = machine(), prepared_cache()
    devices = ["cpu", *dict.fromkeys(KINDS[gpu.vendor] for gpu in here.gpus)]
    given = {"device": devices, "timeout": 600, **(settings or {})}
    cases = choose(None, "probe", listed(backends) or list(registry.backends()), given, ()).cases
    diagnoses = []
    with RunContext.open(cache) as context:
        for index, case in enumerate(cases):
            backend, device = str(case.settings["backend"]), str(case.settings["device"])
            on_step = CaseProgress(progress, f"{backend} {device}", index, len(cases))
            result = replace(context, is_filed=False).run(
                case, cache.root / "doctor" / f"{index + 1}-{backend}.log", on_step, 1, 0.05
            )
            outcome = {key: getattr(result, key) for key in ("status", "reason", "compiler")}
            diagnoses.append(Diagnosis(backend=backend, device=device, **outcome))
    return Health(machine=here, backends=diagnoses)
