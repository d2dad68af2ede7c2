"""Times spans of PyTorch's work by the kernels that they launch on a GPU."""

import contextlib
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

import torch

from jitlap.worker.kernels import Event

_LABEL = "jitlap span "


class KernelClock:
    """The host's clock would time only the launch. Metal has no profiler, so there each span waits for the device."""

    def __init__(self, device: str = "cpu", wait: Callable[[], None] | None = None) -> None:
        self._is_traced, self._wait = device == "cuda", wait
        self.events: list[Event] = []

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """The events have their times once this ends. A backward pass stays on this thread, to be seen."""
        activities = torch.profiler.supported_activities()
        tracing: Any = torch.profiler.profile(activities=activities) if self._is_traced else contextlib.nullcontext()
        with torch.autograd.set_multithreading_enabled(False), tracing as profiler:
            yield
        for span in profiler.events() if profiler else ():
            if span.name.startswith(_LABEL) and span.device_type == torch.autograd.DeviceType.CPU:
                self.events[int(span.name.removeprefix(_LABEL))].seconds = sum(_kernel_times(span).values()) / 1e6

    def begin(self, key: object) -> Callable[[], None]:
        """Gives the function that ends the span."""
        self.events.append(event := Event(key, 0))
        label = torch.profiler.record_function(f"{_LABEL}{len(self.events) - 1}") if self._is_traced else None
        if label:
            label.__enter__()
            return lambda: label.__exit__(None, None, None)

        def end() -> None:
            if self._wait:
                self._wait()
            event.seconds = perf_counter() - start

        start = event.start = perf_counter()
        return end


def _kernel_times(span: Any) -> dict[int, float]:
    """By the op that launched them. PyTorch 2.11 also gives an op's kernels to CUPTI's own events inside it."""
    times = {span.id: sum(kernel.duration for kernel in span.kernels)} if span.kernels else {}
    for child in span.cpu_children:
        times |= _kernel_times(child)
    return times
