"""The peaks of a case's device, which are measured once and kept in the cache."""

import contextlib
import subprocess
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from jitlap.bundle.cache import Cache, key_of
from jitlap.host import peaks
from jitlap.host.machine import machine
from jitlap.measure.context import RunContext
from jitlap.record.case import BASELINE, Case, Settings
from jitlap.record.kernels import Peaks
from jitlap.record.result import RAN, Result
from jitlap.suite import registry
from jitlap.worker.precisions import PRECISIONS
from jitlap.worker.protocol import Lengthy

_KEPT = ("device", "threads", "timeout", "python", "launcher")
_SIDE, _EMULATED_SIDE = 4096, 512
_BUDGET_S = 0.2


def of_device(
    context: RunContext, case: Case, result: Result, log: Path, on_step: Callable[[str], None], again: bool = False
) -> Peaks | None:
    """None if they cannot be measured. With `again`, a higher figure takes the place of one from a busy moment."""
    here, is_cpu = machine(), case.device_kind == "cpu"
    threads = min(int(case.settings["threads"]), here.usable_cores or 1)
    backend = BASELINE if case.device_kind in registry.declared(BASELINE).devices else str(case.settings["backend"])
    precision = PRECISIONS[str(case.settings["precision"])].arithmetic
    device = None if is_cpu or not result.device else (result.device.name, backend, precision.name)
    path = Cache.from_environment().root / "peaks" / f"{key_of(here.host, here.cpu, threads, device)}.json"
    known = None
    with contextlib.suppress(OSError, ValueError):
        known = Peaks.model_validate_json(path.read_bytes())
    if known and not again:
        return known
    on_step(Lengthy("measuring the device's peaks"))
    measured = None
    if is_cpu:
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            measured = peaks.of_cpu(threads)
    elif result.device:
        measured = _of_gpu(context, case, backend, _EMULATED_SIDE if result.device.is_emulated else _SIDE, log)
    if measured is None or (known and max(known.flops.values()) > max(measured.flops.values())):
        return known
    path.parent.mkdir(exist_ok=True)
    path.write_text(measured.model_dump_json(), "utf-8")
    return measured


def _of_gpu(context: RunContext, case: Case, backend: str, side: int, log: Path) -> Peaks | None:
    """The rates of a large product and a large sum: with the vendor's libraries if PyTorch runs there."""
    types = PRECISIONS[str(case.settings["precision"])]
    common: Settings = {key: value for key, value in case.settings.items() if key in _KEPT or key.startswith("env.")}
    common |= {"backend": backend, "precision": types.name if types.is_uniform else "fp32"}
    probes: dict[str, Settings] = {
        "flops": {"workload": "gemm", **{f"param.{axis}": side for axis in "mnk"}},
        "bandwidth": {"workload": "ops", "param.op": "add", "param.side": side},
    }
    rates = {}
    for name, settings in probes.items():
        probe = replace(case, settings=common | settings, known_failure=None)
        result = context.run(probe, log.with_suffix(f".{name}.log"), lambda _: None, 1, _BUDGET_S)
        if result.status not in RAN:
            return None
        rates[name] = max(result.metrics[name].samples[0])
    flops = {types.arithmetic.mlir: rates["flops"]}
    is_physical = backend == BASELINE and not any(
        "tf32" in f"{key}{value}".lower() for key, value in case.settings.items()
    )
    return Peaks(flops=flops, bandwidth=[(0, rates["bandwidth"])], is_physical=is_physical)
