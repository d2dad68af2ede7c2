"""tinygrad. It reads its settings from the environment when it is imported, so it is imported late."""

import contextlib
import importlib.util
import itertools
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from jitlap.backends.common import onnx_file, onnx_weights, sharding
from jitlap.backends.common.device_time import DeviceTimes
from jitlap.backends.tinygrad import (
    capture,
    devices,
    env_options,
    exec_items,
    native,
    shard,
    targets,
    training_step,
    versions,
)
from jitlap.worker import sampling, user_function
from jitlap.worker.arrays import BFLOAT16, Array
from jitlap.worker.backend import Backend, as_number, program_version
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.devices import Device
from jitlap.worker.errors import Unavailable, Unsupported
from jitlap.worker.kernels import Call, Event, Launch
from jitlap.worker.precisions import BF16
from jitlap.worker.versions import refuse_older


class Tinygrad(Backend):
    """A tinygrad model or an ONNX graph under TinyJit, on a device, or only rendered for a target."""

    graph = "onnx"
    framework = "tinygrad"
    fixed_build = "tinygrad==0.14.0"
    package = "tinygrad"
    oldest = "0.11"
    devices = tuple(devices.DEFAULTS)
    sets_threads = True
    has_targets = True
    shards = True
    distributions = {"tinygrad": "tinygrad"}
    needs = ("onnx",)
    tuning_variables = ("BEAM", "NOOPT", "WINO", "JIT")
    switches = {
        "BEAM": ("BEAM", 0),
        "Winograd": ("WINO", 0),
        "tensor cores": ("TC", 0),
        "the memory planner": ("NO_MEMORY_PLANNER", 1),
        "kernel optimisations": ("NOOPT", 1),
        "the JIT": ("JIT", 0),
    }
    reproducer = "reproducer.txt"
    script_hooks = {"tinygrad.engine.realize": "jitlap.backends.tinygrad.capture:hook_script"}

    def start(self) -> None:
        spec = importlib.util.find_spec("tinygrad")
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError("No module named 'tinygrad'", name="tinygrad")
        env_options.check_names(list(self.native_options), Path(spec.origin).parent)
        runtime = self._choose_target() if self.setup.target else self._choose_device()
        if self.settle_tf32(self.setup.kind == "cuda" or ":sm_" in str(self.options["DEV"])):
            self.options["ALLOW_TF32"] = 1
        for name, value in self.native_options.items():
            os.environ[name] = as_number(value)
        os.environ.setdefault("CACHEDB", str(self.setup.cache / "tinygrad.db"))
        self._tiny = importlib.import_module("tinygrad")
        refuse_older(self.package, self.oldest)
        self._described = None
        self._model: native.Model | None = None
        self._has_state = False
        if self.setup.target:
            self._devices = [self._tiny.Device[f"NULL:{index}"] for index in self.setup.indices]
            for device in self._devices:
                targets.stop_at_source(device)
        else:
            self._devices = devices.open_all(self._tiny, runtime, self.setup)
            self._described = devices.describe(self._devices[0], self.setup, self.notes)
        self._device, self._names = self._devices[0], tuple(device.device for device in self._devices)
        if self.setup.shard > 1:
            self.wait = self._wait_for_all  # type: ignore[method-assign]
        self.warnings += env_options.idle(self.setup, self._device.renderer)
        self._traces = 0
        self._shared: dict[tuple[onnx_weights.Weight, int | None], Any] = {}
        self._jits: dict[str, Any] = {}
        self._axes: dict[str, dict[str, int]] = {}  # of each stage's split weights
        self._split_inputs, self._times = sharding.SplitInputs(self.setup.shard), DeviceTimes()

    def _choose_target(self) -> str:
        assert self.setup.target
        if self.setup.device:
            raise Unsupported("on a device, tinygrad compiles for that device's own chip. Remove target")
        self.options = {**targets.variables(self.setup.target, self.warnings), **self.options}
        return "NULL"

    def _choose_device(self) -> str:
        dev = self.options.get("DEV", os.environ.get("DEV", devices.DEFAULTS[self.setup.kind]))
        runtime, threads = devices.runtime_of(str(dev), self.setup), self.setup.threads
        self.options = {"DEV": dev, **self.options} | devices.narrowed(str(dev), runtime)
        defaults = {"CC": _clang(), **dict.fromkeys(versions.THREAD_COUNTS, threads)}
        if runtime == "CPU" and self.setup.types.arithmetic == BF16 and _lacks_bf16():
            defaults["EMULATED_DTYPES"] = "bfloat16"  # or clang calls __truncsfbf2, which 0.14 cannot link
        # Other devices need clang too, since tinygrad reads a graph's scalars and its results through the CPU's.
        self.options = {name: os.environ.get(name, value) for name, value in defaults.items()} | self.options
        self.c_compiler = program_version(str(self.options["CC"]))
        if "clang" not in (self.c_compiler or ""):
            mend = "xcode-select --install" if sys.platform == "darwin" else "sudo apt-get install clang"
            raise Unavailable(f"tinygrad needs clang, and {self.options['CC']} is missing or not clang. Run: {mend}")
        return runtime

    def load(self, bundle: Bundle) -> None:
        super().load(bundle)
        self._has_state = any(stage.state for stage in bundle.stages)
        if bundle.framework == self.framework:
            if self.setup.shard > 1:
                raise Unsupported("a tinygrad model is run as it is written. Shard it in its own code")
            self._model = training_step.model_of(self._tiny, user_function.call(bundle.recipe), bundle.recipe)
            self._model.load(bundle, self._tensor)
            return
        self._onnx = versions.onnx_module()
        if self.setup.shard > 1:
            for stage in bundle.stages:
                with self._reading():
                    self._axes[stage.name] = shard.weight_axes(self._parse(stage), self.setup.shard)

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        model, count, kept = self._model or self._runner(stage), len(stage.inputs), stage.state_outputs
        is_first = [True]

        def trace(*arguments: Any) -> list[Any]:
            self._traces += 1
            with self._sampling() if is_first and is_first.pop() else contextlib.nullcontext():
                homes, results = dict(zip(kept, arguments[count:], strict=True)), model(*arguments[:count]).values()
                outputs = [
                    self._kept(own, homes[i]) if i in homes else own.contiguous() for i, own in enumerate(results)
                ]
                self._tiny.Tensor.realize(*outputs)
            # A replay would go on returning the captured call's input, in place of an output that is a view of it.
            given = {own.uop.base for own in arguments[:count]}
            return [own.clone().realize() if own.uop.base in given else own for own in outputs]

        jit: Callable[..., Any] = self._tiny.TinyJit(trace)
        self._jits[stage.name] = jit
        if self.setup.target:  # the device only pretends to run what it is given
            given = [self.bundle.input(stage, index) for index in range(count)]
            inputs = list(map(self.upload, [*given, *(self.bundle.first_state(stage, i) for i in kept)]))
            self._capture(stage, Call(lambda: jit(*inputs), inputs))
        if not kept:
            return jit
        # A replay writes its outputs over those of the last call, which by then are its inputs. So state goes to
        # two sets of tensors in turn.
        turns = itertools.cycle([{i: self.upload(self.bundle.first_state(stage, i)) for i in kept} for _ in range(2)])

        def call(*inputs: Any) -> list[Any]:
            homes = next(turns)
            return [homes.get(i, output) for i, output in enumerate(jit(*inputs, *homes.values()))]

        return call

    def _runner(self, stage: StageSpec) -> Callable[..., dict[str, Any]]:
        with self.phase("reading the model"):
            self._place(runner := self._read(stage), stage)
        names = list(runner.graph_inputs)
        return lambda *inputs: runner(dict(zip(names, inputs, strict=True)))

    @contextlib.contextmanager
    def _sampling(self) -> Iterator[None]:
        """tinygrad has no timers for its phases. BEAM needs the signal that the profiler does."""
        with sampling.sampled(versions.phase_of, 0 if self.autotunes() else 0.01) as seconds:
            yield
        self.phases |= {name: self.phases.get(name, 0) + spent for name, spent in seconds.items() if name}

    def _place(self, runner: Any, stage: StageSpec) -> None:
        """Moves the weights to the devices. Stages that share one, and split it alike, share its copy."""
        axes, read = self._axes.get(stage.name, {}), runner.graph_values
        runner.to(self._names if self.setup.shard > 1 else self._device.device)
        values = runner.graph_values
        values |= {name: read[name].to(self._device.device).shard(self._names, axis) for name, axis in axes.items()}
        for name, shared in onnx_weights.shared(self.graph_path(stage)).items():
            values[name] = self._shared.setdefault((shared, axes.get(name)), values[name])
        weights = {name: value for name, value in values.items() if isinstance(value, self._tiny.Tensor)}
        for weight in weights.values():
            weight.realize()
        if axes:
            split, whole = (sum(weights[name].nbytes() for name in names) for names in (axes, weights))
            self.notes.append(sharding.weights_note(self.setup.shard, split, whole))
        elif any(self._axes.values()):
            self.notes.append(f"{stage.name} has no weight to split, so each device does all of that stage")
        elif self.setup.shard > 1:
            self.notes.append(self._split_inputs.add(self.bundle, stage))

    def _kept(self, output: Any, home: Any) -> Any:
        """State is whole on every device. A split output would fill only each device's own part of it."""
        if self.setup.shard > 1 and output.uop.axis is not None:
            output = self._tiny.Tensor(output.uop.copy_to_device(self._names))
        return home.assign(output)

    def launches(self, stage: StageSpec, call: Call) -> Sequence[Launch]:
        if versions.has_exec_items():
            call(3)
            with exec_items.watched(self._capture(stage, call), describes=True) as (launches, _):
                call()
            return launches
        if captured := self._capture(stage, call):
            return capture.launches(captured.linear, wired=self.setup.shard == 1)
        realize, linears = importlib.import_module(capture.REALIZE), list[Any]()
        with mock.patch.object(realize, "compile_linear", capture.watcher(realize, linears.append)):
            call()
        return [launch for linear in linears for launch in capture.launches(linear, wired=False)]

    def profile(self, stage: StageSpec, call: Call, count: int) -> list[Event]:
        if versions.has_exec_items():
            with exec_items.watched(self._capture(stage, call), describes=False) as (_, events):
                call(count)
            return events
        with capture.timing(self._capture(stage, call)) as events:
            call(count)
        return events

    def imported(self, stage: StageSpec, call: Call) -> tuple[str, Sequence[Launch]] | None:
        return None if self._model else onnx_file.imported(self.graph_path(stage))

    def _reading(self) -> Any:
        return self._tiny.Context(DEV="PYTHON") if self.setup.target else contextlib.nullcontext()

    def _parse(self, stage: StageSpec) -> Any:
        try:
            with versions.reading_bf16_scalars(self._tiny):
                return self._onnx.OnnxRunner(self.graph_path(stage))
        except ValueError as error:
            if re.fullmatch(r"2[12] is not a valid OnnxDataType", str(error)):
                raise Unsupported("tinygrad's ONNX reader has no 4-bit integers") from error
            raise

    def _read(self, stage: StageSpec) -> Any:
        with self._reading():
            runner = self._parse(stage)
            if env_options.is_on("WINO"):
                env_options.allow_winograd(runner, self.warnings)
            values = dict(runner.graph_values)
            versions.mend_gather(runner)
            if self.setup.target:
                # Nothing can be read back from the NULL device. A lazy call here makes the runner cache its shapes.
                inputs = {name: self._tensor(self.bundle.input(stage, i)) for i, name in enumerate(runner.graph_inputs)}
                with targets.constants_on_host(self._onnx):
                    runner(inputs)
                runner.graph_values = values
        return runner

    def _capture(self, stage: StageSpec, call: Call) -> Any:
        """What the JIT replays, which it has from its second call on. With the JIT off there is none."""
        jit = self._jits[stage.name]
        if self._tiny.helpers.JIT:
            call(2 - jit.cnt)
        return jit.captured

    def upload(self, array: Array) -> Any:
        if self.setup.shard == 1:
            tensor = self._tensor(array)
        else:
            tensor = self._tensor(array).shard(self._names, self._split_inputs.axis(array)).contiguous().realize()
        if self._described:
            self._wait_for_all(tensor)
        return tensor

    def _tensor(self, array: Array) -> Any:
        # The JIT needs state and scalars in buffers that a kernel has written. That more than doubles an upload's time.
        if array.dtype == BFLOAT16 or array.size < 2 or self._has_state:
            return self.written(array)
        return devices.filled(self._tiny, self._device, array)

    def written(self, array: Array) -> Any:
        if array.dtype == BFLOAT16:
            return self._tiny.Tensor(array.view(np.uint16)).bitcast(self._tiny.dtypes.bfloat16).clone().realize()
        return self._tiny.Tensor(array).clone().realize()

    def download(self, tensor: Any) -> Array:
        if tensor.dtype == self._tiny.dtypes.bfloat16:
            return np.asarray(tensor.bitcast(self._tiny.dtypes.uint16).numpy()).view(BFLOAT16)
        return np.asarray(tensor.numpy())

    def wait(self, result: Any) -> None:
        self._device.synchronize()

    def _wait_for_all(self, result: Any) -> None:
        for device in self._devices:
            device.synchronize()

    def describe_device(self) -> Device | None:
        return self._described

    def device_seconds(self, stage: StageSpec, call: Call) -> float | None:
        def profile(count: int) -> list[float]:
            with capture.timing(self._capture(stage, call), self._device.device) as events:
                call(count)
            return [event.seconds for event in events]

        return None if self.setup.kind == "cpu" else self._times.next(stage, profile)

    def device_memory(self) -> int | None:
        """tinygrad keeps no peak, but the JIT holds all its buffers between calls."""
        if self.setup.kind == "cpu" or not self._tiny.helpers.JIT:
            return None
        return int(self._tiny.GlobalCounters.mem_used_per_device[self._device.device])

    def autotunes(self) -> bool:
        return any(map(env_options.is_on, ("BEAM", "JITBEAM")))

    def compilations(self) -> int:
        # With the JIT off, tracing on every call is the thing being measured.
        return self._traces if self._tiny.helpers.JIT else 0


def _clang() -> str:
    """The newest clang on the path, since an old one does not know a new CPU's instructions."""
    return next((name for name in (f"clang-{major}" for major in range(30, 13, -1)) if shutil.which(name)), "clang")


def _lacks_bf16() -> bool:
    """Known only on Linux."""
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and "bf16" not in cpuinfo.read_text()
