"""Watches the GPU that a worker runs on, during the timed calls."""

from jitlap.record.result import Device, GpuConditions


class GpuMeter:
    def __init__(self, device: Device | None, pid: int | None) -> None:
        self.memory: int | None = None

    def stop(self) -> GpuConditions | None:
        return None
