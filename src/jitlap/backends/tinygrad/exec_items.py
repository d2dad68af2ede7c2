"""The kernels of a tinygrad from before 0.13, which runs a list of `ExecItem`s and has no linear program."""

import contextlib
import importlib
from collections.abc import Iterator
from time import perf_counter
from typing import Any
from unittest import mock

from jitlap.backends.tinygrad import capture
from jitlap.worker.kernels import Event, Launch, signature


@contextlib.contextmanager
def watched(captured: Any, describes: bool) -> Iterator[tuple[list[Launch], list[Event]]]:
    """Meanwhile, a JIT that has replayed launches its kernels one by one and waits for each. A key is a source."""
    runner: Any = importlib.import_module(capture.REALIZE).CompiledRunner
    original, launches, events = runner.__call__, list[Launch](), list[Event]()

    def launch(self: Any, buffers: list[Any], variables: Any = None, **named: Any) -> Any:
        start, info = perf_counter(), self.p
        seconds = original(self, buffers, variables, **named | {"wait": True})
        events.append(Event(info.src, perf_counter() - start if seconds is None else seconds, start))
        if describes:
            types = dict(zip(info.globals, (capture.buffer_type(own.dtype, own.size) for own in buffers), strict=False))
            shapes = signature((types[index] for index in info.ins), (types[index] for index in info.outs))
            launches.append(capture.kernel(info, info.src, info.uops, shapes, info.src, info.estimates))
        return seconds

    with contextlib.ExitStack() as patches:
        patches.enter_context(mock.patch.object(runner, "__call__", launch))
        if captured:  # it has batched them into graphs
            flat = {"_jit_cache": captured.jit_cache, "_input_replace": captured.input_replace}
            patches.enter_context(mock.patch.dict(vars(captured), flat))
        yield launches, events
