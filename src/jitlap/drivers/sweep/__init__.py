"""Calls one graph at many shapes. Each is compiled and checked by itself, so a failure costs only that shape."""

from __future__ import annotations

from dataclasses import dataclass

from jitlap.worker.driver import Driver, Traits
from jitlap.worker.workload import Workload


@dataclass(frozen=True, kw_only=True)
class ShapeSweep(Workload):
    """Stages that differ only in the shapes of their inputs, so that one trace serves them all."""

    driver: str = "sweep"


class SweepDriver(Driver):
    program = "jitlap.drivers.sweep.program:SweepProgram"
    supervisor = "jitlap.drivers.sweep.supervisor:SweepSupervisor"
    workload = ShapeSweep
    traits = Traits(stages_are_shapes=True)


DRIVER = SweepDriver()
