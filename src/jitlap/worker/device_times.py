"""Times a program's stages by the device's own clock."""

import numpy as np

from jitlap.worker import clock
from jitlap.worker.backend import Backend
from jitlap.worker.bundle import StageSpec
from jitlap.worker.kernels import Call
from jitlap.worker.program import Program

_FLUSH_BYTES = 256 << 20  # over twice the largest L2 cache of a GPU, as in Triton


def device_times(program: Program, backend: Backend, count: int) -> dict[str, list[float]]:
    """The device's own seconds for each series of latencies, with each stage called by itself."""
    times = {clock.LATENCY: [0.0] * count}
    for stage, calls in program.timed_calls():
        call, own = _on_cold_caches(program, backend, stage), times.setdefault(f"{stage.name}.{clock.LATENCY}", [])
        for index in range(count):
            if (seconds := backend.device_seconds(stage, call)) is None:
                return {}
            own.append(seconds)
            times[clock.LATENCY][index] += calls * seconds
    return times


def _on_cold_caches(program: Program, backend: Backend, stage: StageSpec) -> Call:
    """A single op's inputs would stay in the L2 cache from call to call. An upload pushes them out."""
    call, device = program.lone_call(stage), backend.describe_device()
    if (
        not (stage.flops or stage.traffic)
        or backend.bundle.traits.stages_are_shapes
        or not device
        or device.is_emulated
    ):
        return call
    junk = np.zeros(_FLUSH_BYTES // 4, np.float32)

    def flushed() -> None:
        backend.upload(junk)
        call()

    return Call(flushed, call.inputs)
