"""Watches a worker's GPU during the timed calls, through NVML or from the files of AMD's kernel driver."""

import contextlib
import re
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pynvml

from jitlap.host.gpus import kfd_nodes
from jitlap.host.limits import read_or_empty
from jitlap.record.result import DeviceInfo, GpuConditions

_INTERVAL_S = 0.1
# NVML's reasons for a low clock, without an idle GPU and the clocks that a user has set.
_NVIDIA_CAUSES = {0x4: "power", 0x8: "hardware", 0x10: "sync boost", 0x60: "temperature", 0x80: "power"}
# gpu_metrics 1.3, which MI200 and most Radeon cards have, ends in a word whose bits mean the same on every chip.
_AMD_METRICS, _AMD_STATUS_AT = b"\x01\x03", 112
_AMD_CAUSES = {0xFFFF: "power", 0xFFFF << 16: "current", 0xFFFFFF << 32: "temperature"}


@dataclass(frozen=True)
class Reading:
    """None stands for what the driver does not tell."""

    core_clock: float | None
    memory_clock: float | None
    temperature: float | None
    throttling: set[str] | None
    processes: dict[int, int | None] | None  # the bytes that each holds


class GpuMeter:
    """Reads from its start until `stop`, in a thread of the main process. `pid` is the worker's, if known."""

    def __init__(self, device: DeviceInfo | None, pid: int | None, sysfs: Path = Path("/sys")) -> None:
        self._pid, self._readings, self._stopped = pid, list[Reading](), threading.Event()
        self._sensor = _sensor(device, sysfs) if device and not device.is_emulated else None
        self._thread = threading.Thread(target=self._watch, daemon=True)
        if self._sensor:
            self._thread.start()

    def _watch(self) -> None:
        """The first reading waits, since a GPU drops its clocks between the warm-up and the first timed call."""
        assert self._sensor
        try:
            while not self._stopped.wait(_INTERVAL_S):
                self._readings.append(self._sensor.read())
            if not self._readings:
                self._readings.append(self._sensor.read())
        finally:
            self._sensor.close()

    def stop(self, workers: int = 1) -> GpuConditions | None:
        """May be called again. `workers` is how many of jitlap's own are on this GPU."""
        self._stopped.set()
        if self._sensor:
            self._thread.join()
        if not (readings := self._readings):
            return None
        causes = [reading.throttling for reading in readings if reading.throttling is not None]
        listed = [reading.processes for reading in readings if reading.processes is not None]
        heats = [reading.temperature for reading in readings if reading.temperature is not None]
        return GpuConditions(
            core_clock=_span([reading.core_clock for reading in readings]),
            memory_clock=_span([reading.memory_clock for reading in readings]),
            temperature=max(heats, default=None),
            throttling=sorted(set().union(*causes)) if causes else None,
            # In a container the driver knows the workers under other numbers, so they are only counted.
            other_processes=max(0, max(map(len, listed)) - workers) if listed else None,
        )

    @property
    def memory(self) -> int | None:
        """The most bytes that the driver counted for the worker."""
        held = [(reading.processes or {}).get(self._pid or -1) for reading in self._readings]
        return max(filter(None, held), default=None)


class Nvidia:
    def __init__(self, handle: Any) -> None:
        self._handle = handle

    def read(self) -> Reading:
        core, memory = (
            self._ask(pynvml.nvmlDeviceGetClockInfo, kind) for kind in (pynvml.NVML_CLOCK_SM, pynvml.NVML_CLOCK_MEM)
        )
        reasons = self._newest(("GetCurrentClocksEventReasons", "GetCurrentClocksThrottleReasons"))
        computing = self._ask(pynvml.nvmlDeviceGetComputeRunningProcesses)
        drawing = self._ask(pynvml.nvmlDeviceGetGraphicsRunningProcesses) or []  # as a Vulkan worker does
        return Reading(
            core and core * 1e6,
            memory and memory * 1e6,
            self._newest(("GetTemperatureV", "GetTemperature"), pynvml.NVML_TEMPERATURE_GPU),
            None if reasons is None else _causes(reasons, _NVIDIA_CAUSES),
            None if computing is None else {process.pid: process.usedGpuMemory for process in [*drawing, *computing]},
        )

    def close(self) -> None:
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()

    def _newest(self, names: tuple[str, str], *arguments: int) -> Any:
        """An older driver lacks the first of the two queries, and CUDA 14 removes the second."""
        queries = filter(None, (getattr(pynvml, f"nvmlDevice{name}", None) for name in names))
        return next((answer for query in queries if (answer := self._ask(query, *arguments)) is not None), None)

    def _ask(self, query: Callable[..., Any], *arguments: int) -> Any:
        try:
            return query(self._handle, *arguments)
        except pynvml.NVMLError:
            return None


class Amd:
    def __init__(self, sysfs: Path, address: str) -> None:
        self._sysfs, self._card = sysfs, sysfs / "bus/pci/devices" / address
        domain, bus, slot, function = (int(part, 16) for part in re.split("[:.]", address))
        place = domain, bus << 8 | slot << 3 | function
        nodes = (path for path, node in kfd_nodes(sysfs) if (node.get("domain", 0), node.get("location_id")) == place)
        self._id = next((read_or_empty(path / "gpu_id") for path in nodes), None)

    def read(self) -> Reading:
        heats = [_number(path) or 0 for path in self._card.glob("hwmon/hwmon*/temp[12]_input")]  # edge and junction
        core, memory = (next(map(_number, self._card.glob(f"hwmon/hwmon*/freq{n}_input")), None) for n in (1, 2))
        return Reading(core, memory, max(heats, default=0) / 1000 or None, self._throttling(), self._processes())

    def close(self) -> None:
        """Nothing is held open."""

    def _throttling(self) -> set[str] | None:
        with contextlib.suppress(OSError, struct.error):
            if (table := (self._card / "gpu_metrics").read_bytes())[2:4] == _AMD_METRICS:
                (status,) = struct.unpack_from("<Q", table, _AMD_STATUS_AT)
                return None if status == 2**64 - 1 else _causes(status, _AMD_CAUSES)  # all ones where unknown
        return None

    def _processes(self) -> dict[int, int | None] | None:
        """A process has a file for every GPU that it can see, so only one that holds memory counts."""
        if not self._id:
            return None
        with contextlib.suppress(OSError):  # one may end meanwhile
            files = self._sysfs.glob(f"class/kfd/kfd/proc/*/vram_{self._id}")
            return {int(path.parent.name): held for path in files if (held := _number(path))}
        return None


def processes() -> frozenset[int]:
    """Those that compute on any NVIDIA GPU."""
    with contextlib.suppress(pynvml.NVMLError), contextlib.ExitStack() as stack:
        pynvml.nvmlInit()
        stack.callback(pynvml.nvmlShutdown)
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return frozenset(own.pid for handle in handles for own in pynvml.nvmlDeviceGetComputeRunningProcesses(handle))
    return frozenset()


def identify(pid: int | None, earlier: frozenset[int]) -> int | None:
    """In a container the driver knows a worker under another number, which is the one that has appeared since."""
    new = processes() - earlier
    return next(iter(new)) if len(new) == 1 and pid not in new else pid


def _sensor(device: DeviceInfo, sysfs: Path) -> Nvidia | Amd | None:
    address = re.fullmatch(r"[0-9a-f]*([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", (device.pci_bus_id or "").lower())
    if address and (sysfs / "bus/pci/devices" / address[1] / "driver").resolve().name == "amdgpu":
        return Amd(sysfs, address[1])
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    for look_up, key in (
        (pynvml.nvmlDeviceGetHandleByUUID, device.uuid),
        (pynvml.nvmlDeviceGetHandleByPciBusId, device.pci_bus_id),
    ):
        with contextlib.suppress(pynvml.NVMLError):
            if key:
                return Nvidia(look_up(key))
    pynvml.nvmlShutdown()
    return None


def _causes(status: int, masks: dict[int, str]) -> set[str]:
    return {cause for mask, cause in masks.items() if status & mask}


def _number(path: Path) -> int | None:
    return int(text) if (text := read_or_empty(path)).isdigit() else None


def _span(values: list[float | None]) -> tuple[float, float] | None:
    known = [value for value in values if value is not None]
    return (min(known), max(known)) if known else None
