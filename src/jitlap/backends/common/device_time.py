"""The time that a device spends in one call's kernels, from a profile of several calls."""

import traceback
from collections.abc import Callable, Sequence

from jitlap.worker.bundle import StageSpec
from jitlap.worker.errors import Unsupported

_CALLS = 5


class DeviceTimes:
    """Starting a profiler costs far more than a call, so one profile answers several requests."""

    def __init__(self) -> None:
        self._left: dict[str, list[float]] = {}

    def next(self, stage: StageSpec, profile: Callable[[int], Sequence[float]]) -> float | None:
        """`profile(count)` gives the seconds of each kernel in that many calls, in order."""
        if not self._left.get(stage.name):
            try:
                kernels = profile(_CALLS)
            except Unsupported:
                return None
            except Exception:  # profilers often lack a library or a permission, and the latency stands without them
                traceback.print_exc()
                return None
            per_call, rest = divmod(len(kernels), _CALLS)
            if rest or not per_call:
                print(f"no device time: the profiler saw {len(kernels)} kernels in {_CALLS} calls")
                return None
            self._left[stage.name] = [sum(kernels[at : at + per_call]) for at in range(0, len(kernels), per_call)]
        return self._left[stage.name].pop(0)
