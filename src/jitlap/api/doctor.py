"""Says which backends and devices work here, by sending a small model through each."""

from jitlap.api.choice import Names, choose, listed
from jitlap.bundle.cache import Cache
from jitlap.record.machine import Machine
from jitlap.record.progress import Progress, Step
from jitlap.record.result import Compiler, Record, Status
from jitlap.runner.bench import Bench, Method
from jitlap.runner.bundles import Bundles
from jitlap.runner.machine import machine
from jitlap.suite import registry
from jitlap.suite.flags import Given

_DEVICE_OF = {"nvidia": "cuda", "amd": "rocm", "apple": "metal"}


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
    here, cache = machine(), Cache.from_environment()
    devices = ["cpu", *dict.fromkeys(_DEVICE_OF[gpu.vendor] for gpu in here.gpus)]
    given = {"device": devices, "timeout": 600, **(settings or {})}
    cases = choose(None, "probe", listed(backends) or list(registry.backends()), given, ()).cases
    cache.prepare()
    bench, found = Bench(Bundles(cache), Method(processes=1, budget=0.05, max_memory=None)), []
    report = progress or (lambda _: None)
    for index, case in enumerate(cases):
        backend, device = str(case.settings["backend"]), str(case.settings["device"])
        place = (f"{backend} {device}", index + 1, len(cases))

        def on_step(doing: str, place: tuple[str, int, int] = place) -> None:
            report(Step(*place, doing=doing))

        result = bench.run(case, cache.root / "doctor" / f"{index + 1}-{backend}.log", on_step)
        found.append(
            Diagnosis(
                backend=backend, device=device, status=result.status, reason=result.reason, compiler=result.compiler
            )
        )
    return Health(machine=here, backends=found)
