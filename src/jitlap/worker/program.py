"""A workload's stages, compiled by one backend, with their inputs and state on the device."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from time import perf_counter_ns
from typing import Any, ClassVar, cast

from jitlap.worker import views
from jitlap.worker.arrays import Array
from jitlap.worker.backend import Backend
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.clock import LATENCY, Samples
from jitlap.worker.driver import find_driver
from jitlap.worker.kernels import Call
from jitlap.worker.messages import Turn
from jitlap.worker.sources import import_object

Observer = Callable[[StageSpec, Any, list[Any]], None]
"""Is shown each call's stage, its result, and its inputs as it left them."""


class Program:
    """Also the base class of a driver's half in the worker. A method that a subclass adds is a request that its
    supervisor may make."""

    compiles_on_request: ClassVar[bool] = False
    """Whether its supervisor asks for the compiles and the first calls, which are otherwise made at the start."""

    def __init__(self, bundle: Bundle, backend: Backend) -> None:
        self._bundle, self._backend = bundle, backend
        self._stages = {stage.name: stage for stage in bundle.stages}
        self._state_names = bundle.state_names
        self._first_readers = dict(first_readers(bundle))
        self._writes = backend.graph == "module" and any(s.written_inputs or s.written_weights for s in bundle.stages)
        self._inputs: dict[str, list[Any]] = {}
        self._state: dict[str, Any] = {}
        self._observer: Observer | None = None
        self._times: dict[str, list[int]] = {}
        self._functions: dict[str, Callable[..., Any]] = {}
        self._compile_ns: dict[str, int] = {}
        self._forget_times()
        for stage in () if self.compiles_on_request else bundle.stages:
            self._compile(stage)

    @property
    def names(self) -> list[str]:
        return list(self._stages)

    def call(self, name: str) -> None:
        """Calls one stage. This is what drivers use."""
        stage, function, wait = self._stages[name], self._functions[name], self._backend.wait
        inputs = [self._state.get(key, tensor) for key, tensor in zip(stage.inputs, self._inputs[name], strict=True)]
        start = perf_counter_ns()
        result = function(*inputs)
        wait(result)
        self._times[name].append(perf_counter_ns() - start)
        if self._observer:
            self._observer(stage, result, inputs)
        if stage.state:
            outputs = self._backend.unpack(result)
            for index in stage.state_outputs:
                self._state[stage.state[stage.outputs[index]]] = outputs[index]

    def read(self, state: str) -> Array:
        return self._backend.download(self._state[state])

    def write(self, state: str, array: Array) -> None:
        self._state[state] = self._backend.upload(array)

    def feed(self, bundle: Bundle) -> None:
        """From now on, calls get fresh copies of this bundle's inputs."""
        self._bundle = bundle
        self._inputs = {stage.name: self._fresh_inputs(stage) for stage in bundle.stages}

    def observe(self, observer: Observer, bundle: Bundle) -> None:
        """Runs one pass on that bundle's inputs."""
        self.feed(bundle)
        self._forget_times()
        with self._observed(observer):
            self._check()

    def lone_call(self, stage: StageSpec) -> Call:
        """On inputs of its own, which leaves the state alone."""
        inputs = self._uploads(stage, range(len(stage.inputs)))
        consumed = self._backend.consumed(stage)

        def call() -> None:
            self._backend.wait(self._functions[stage.name](*inputs))
            for index in consumed:
                inputs[index] = self._upload(stage, index)

        return Call(call, inputs)

    def timed_calls(self) -> list[tuple[StageSpec, int]]:
        """How often each stage is called in one timed pass."""
        return [(self._stages[name], count) for name, count in Counter(self._bundle.pass_calls).items()]

    def compile_ns(self) -> dict[str, int]:
        """Each stage's time from its graph to its first result. Valid right after the first pass, or before it."""
        return {name: spent + sum(self._times.get(name, [])[:1]) for name, spent in self._compile_ns.items()}

    def compile_phases(self) -> dict[str, float]:
        """Seconds that add up to `compile_ns`."""
        whole, own = sum(self.compile_ns().values()) / 1e9, self._backend.compile_phases()
        known = dict(own) or {"compile": sum(self._compile_ns.values()) / 1e9}
        scale = min(1, whole / (sum(known.values()) or 1))
        phases = {name: seconds * scale for name, seconds in known.items() if seconds > 0}
        return phases | {"first call and the rest": max(whole - sum(phases.values()), 0)}

    def block(self, count: int) -> Samples:
        """Times `count` passes."""
        self._forget_times()
        whole = [self._drive() for _ in range(count)]
        return {LATENCY: whole, **{f"{name}.{LATENCY}": times for name, times in self._times.items()}}

    def time_apart(self, count: int) -> Samples:
        """Times, `count` times over, what the timed passes leave out."""
        return {}

    def time_for_profile(self, take_turn: Callable[[int, int], Turn], passes: int) -> tuple[Turn, int]:
        """Gives the plain times that stand beside a profile, and how many passes of the loop to profile."""
        return take_turn(int(passes > 1), passes), passes

    def whole_pass(self) -> Samples:
        """Times all that one set of inputs leads to, from its start."""
        return self.block(1)

    @contextlib.contextmanager
    def before_feeding(self, bundle: Bundle) -> Iterator[None]:
        """Uploads that bundle's inputs now, for the calls that come after the block."""
        old = self._bundle, self._inputs
        self.feed(bundle)
        new, (self._bundle, self._inputs) = self._inputs, old
        yield
        self._bundle, self._inputs = bundle, new

    def observed_times(self) -> Samples:
        """Of the pass that was observed last, named as `block` names them."""
        whole = sum(count * min(self._times[stage.name]) for stage, count in self.timed_calls())
        return {LATENCY: [whole], **{f"{name}.{LATENCY}": times for name, times in self._times.items()}}

    def _compile(self, stage: StageSpec) -> None:
        start = perf_counter_ns()
        self._functions[stage.name] = self._backend.compile(stage)
        self._compile_ns[stage.name] = perf_counter_ns() - start

    def _fresh_inputs(self, stage: StageSpec) -> list[Any]:
        return self._uploads(stage, [i for i, name in enumerate(stage.inputs) if name not in self._state_names])

    def _uploads(self, stage: StageSpec, indices: Sequence[int]) -> list[Any]:
        """All the stage's inputs, with none in the other places."""
        made = views.upload(self._bundle, stage, self._backend)
        made |= {index: self._upload(stage, index) for index in indices if index not in made}
        return [made.get(index) for index in range(len(stage.inputs))]

    @contextlib.contextmanager
    def _observed(self, observer: Observer) -> Iterator[None]:
        self._observer = observer
        try:
            yield
        finally:
            self._observer = None

    def _check(self) -> None:
        """Makes the calls that are checked."""
        self._drive()

    def _drive(self) -> int:
        """Resets the state, untimed, then times one pass of the driver."""
        self._start_over()
        loop, options = find_driver(self._bundle.driver).loop, self._bundle.driver_options
        start = perf_counter_ns()
        loop(self, options)
        return perf_counter_ns() - start

    def _start_over(self) -> None:
        self._reset_state()
        if self._writes:  # or each call would start from what the last one wrote
            self._backend.reset()
            self._inputs |= {s.name: self._fresh_inputs(s) for s in self._bundle.stages if s.written_inputs}

    def _reset_state(self) -> None:
        self._state.clear()
        self._state = {name: self._upload(*reader) for name, reader in self._first_readers.items()}

    def _forget_times(self) -> None:
        self._times = {name: [] for name in self._stages}

    def _upload(self, stage: StageSpec, index: int) -> Any:
        return self._backend.upload(self._bundle.input(stage, index, authors_layout=self._backend.graph == "module"))


def program_for(bundle: Bundle, backend: Backend) -> Program:
    return cast("type[Program]", import_object(find_driver(bundle.driver).program))(bundle, backend)


def first_readers(bundle: Bundle) -> Iterator[tuple[str, tuple[StageSpec, int]]]:
    """The state that is read before any stage has written it, and where. Drivers start the stages in order."""
    unset = bundle.state_names
    for stage in bundle.stages:
        yield from ((name, (stage, index)) for index, name in enumerate(stage.inputs) if name in unset)
        unset -= {*stage.inputs, *stage.state.values()}
