"""Calls one model at many shapes, for `gemm_sweep` and `vary`. A failure costs only its own shape."""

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
    preparer = "jitlap.drivers.sweep.preparer:SweepPreparer"
    supervisor = "jitlap.drivers.sweep.supervisor:SweepSupervisor"
    workload = ShapeSweep
    traits = Traits(stages_are_shapes=True, is_one_trace=True)


DRIVER = SweepDriver()
