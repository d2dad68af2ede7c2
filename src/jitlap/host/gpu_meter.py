"""Watches the GPU that a worker runs on, during the timed calls."""

import threading
from pathlib import Path

from jitlap.host import gpu_sensors
from jitlap.host.gpu_sensors import Reading
from jitlap.record.result import Device, GpuConditions

_INTERVAL_S = 0.1


class GpuMeter:
    """Reads from its start until `stop`, in a thread of the runner. `pid` is the worker's, where that is known."""

    def __init__(self, device: Device | None, pid: int | None, sysfs: Path = Path("/sys")) -> None:
        self._pid, self._readings, self._stopped = pid, list[Reading](), threading.Event()
        self._sensor = gpu_sensors.find(device, sysfs) if device and not device.is_emulated else None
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

    def stop(self) -> GpuConditions | None:
        """May be called again."""
        self._stopped.set()
        if self._sensor:
            self._thread.join()
        if not (readings := self._readings):
            return None
        told = [reading.throttling for reading in readings if reading.throttling is not None]
        listed = [reading.processes for reading in readings if reading.processes is not None]
        return GpuConditions(
            core_clock=_span([reading.core_clock for reading in readings]),
            memory_clock=_span([reading.memory_clock for reading in readings]),
            temperature=max(
                (reading.temperature for reading in readings if reading.temperature is not None), default=None
            ),
            throttling=sorted(set().union(*told)) if told else None,
            # One of them is the worker, though in a container the driver knows it under another number.
            other_processes=max(0, max(map(len, listed)) - 1) if listed else None,
        )

    @property
    def memory(self) -> int | None:
        """The most bytes that the driver counted for the worker."""
        held = [(reading.processes or {}).get(self._pid or -1) for reading in self._readings]
        return max(filter(None, held), default=None)


def _span(values: list[float | None]) -> tuple[float, float] | None:
    known = [value for value in values if value is not None]
    return (min(known), max(known)) if known else None
