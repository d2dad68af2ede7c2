"""tinygrad. It reads its settings from the environment when it is imported, so it is imported late."""

from __future__ import annotations

import contextlib
import importlib.util
import itertools
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from jitlap.backends import onnx_weights, tinygrad_targets
from jitlap.capture import onnx_ops, tinygrad_linear
from jitlap.worker.arrays import BFLOAT16, Array
from jitlap.worker.backend import Backend, program_version
from jitlap.worker.bundle import StageSpec
from jitlap.worker.errors import Failed, Unavailable
from jitlap.worker.kernels import Call, Event, Launch


class Tinygrad(Backend):
    """tinygrad's ONNX runner under TinyJit, with kernels compiled by clang, or only rendered for a target."""

    graph = "onnx"
    package = "tinygrad"
    sets_threads = True
    has_targets = True

    def start(self) -> None:
        spec = importlib.util.find_spec("tinygrad")
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError("No module named 'tinygrad'", name="tinygrad")
        _check_names(list(self.options), Path(spec.origin).parent)
        if self.setup.target:
            self.options = {**tinygrad_targets.variables(self.setup.target, self.warnings), **self.options}
        else:
            self._use_cpu()
        for name, value in self.options.items():
            os.environ[name] = {"true": "1", "false": "0"}.get(str(value).lower(), str(value))
        os.environ.setdefault("CACHEDB", str(self.setup.cache / "tinygrad.db"))
        self._tiny = importlib.import_module("tinygrad")
        self._onnx = importlib.import_module("tinygrad.nn.onnx")
        self._device = self._tiny.Device["NULL" if self.setup.target else "CPU"]
        if self.setup.target:
            tinygrad_targets.stop_at_source(self._device)
        self._traces = 0
        self._shared: dict[onnx_weights.Weight, Any] = {}
        self._jits: dict[str, Any] = {}

    def _use_cpu(self) -> None:
        threads = self.setup.threads
        # CPU_COUNT is the name of NUM_CPU_THREADS before 0.14.
        defaults = {"DEV": "CPU", "CC": _clang(), "NUM_CPU_THREADS": threads, "CPU_COUNT": threads}
        if self.setup.precision == "bf16" and _lacks_bf16():
            defaults["EMULATED_DTYPES"] = "bfloat16"  # or clang calls __truncsfbf2, which 0.14 cannot link
        self.options = {name: os.environ.get(name, value) for name, value in defaults.items()} | self.options
        if str(self.options["DEV"]).upper().partition(":")[0] != "CPU":
            raise Failed(f"DEV={self.options['DEV']} is not the case's device, which is {self.setup.device}")
        self.c_compiler = program_version(str(self.options["CC"]))
        if "clang" not in (self.c_compiler or ""):
            mend = "xcode-select --install" if sys.platform == "darwin" else "sudo apt-get install clang"
            raise Unavailable(f"tinygrad needs clang, and {self.options['CC']} is missing or not clang. Run: {mend}")

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        tensor_type = self._tiny.Tensor
        runner = self._read(stage).to(self._device.device)
        for name, shared in onnx_weights.shared(self.graph_path(stage)).items():
            runner.graph_values[name] = self._shared.setdefault(shared, runner.graph_values[name])
        for weight in runner.graph_values.values():
            if isinstance(weight, tensor_type):
                weight.realize()
        names, kept = list(runner.graph_inputs), stage.state_outputs

        def trace(*arguments: Any) -> list[Any]:
            self._traces += 1
            homes = dict(zip(kept, arguments[len(names) :], strict=True))
            results = runner(dict(zip(names, arguments, strict=False))).values()
            outputs = [homes[i].assign(out) if i in homes else out.contiguous() for i, out in enumerate(results)]
            tensor_type.realize(*outputs)
            return outputs

        jit: Callable[..., Any] = self._tiny.TinyJit(trace)
        self._jits[stage.name] = jit
        if self.setup.target:  # the device only pretends to run what it is given
            given = [self.bundle.input(stage, index) for index in range(len(names))]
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

    def launches(self, stage: StageSpec, call: Call) -> Sequence[Launch]:
        if captured := self._capture(stage, call):
            return tinygrad_linear.launches(captured.linear)
        realize, linears = importlib.import_module(tinygrad_linear.REALIZE), list[Any]()
        with mock.patch.object(realize, "compile_linear", tinygrad_linear.watcher(realize, linears.append)):
            call()
        return [launch for linear in linears for launch in tinygrad_linear.launches(linear, wired=False)]

    def profile(self, stage: StageSpec, call: Call, count: int) -> list[Event]:
        with tinygrad_linear.timing(self._capture(stage, call)) as events:
            call(count)
        return events

    def imported(self, stage: StageSpec, call: Call) -> tuple[str, Sequence[Launch]]:
        return onnx_ops.imported(self.graph_path(stage))

    def _read(self, stage: StageSpec) -> Any:
        tensor_type, target = self._tiny.Tensor, self.setup.target
        with self._tiny.Context(DEV="PYTHON") if target else contextlib.nullcontext():
            # In 0.13 and 0.14, the parser reads each scalar with item(), which fails on bf16.
            with mock.patch.object(tensor_type, "item", lambda one, item=tensor_type.item: item(self._no_bf16(one))):
                runner = self._onnx.OnnxRunner(self.graph_path(stage))
            values = dict(runner.graph_values)
            # In 0.13 and 0.14, Gather's path for constant indices fails on more than one dimension, as in BERT.
            runner.const_names -= {name for name, value in values.items() if getattr(value, "ndim", 0) > 1}
            if target:
                # Nothing can be read back from the NULL device. A lazy call here makes the runner cache its shapes.
                inputs = {name: self.upload(self.bundle.input(stage, i)) for i, name in enumerate(runner.graph_inputs)}
                with tinygrad_targets.constants_on_host(self._onnx):
                    runner(inputs)
                runner.graph_values = values
        return runner

    def _capture(self, stage: StageSpec, call: Call) -> Any:
        """What the JIT replays, which it has from its second call on. With the JIT off there is none."""
        jit = self._jits[stage.name]
        if self._tiny.helpers.JIT:
            call(2 - jit.cnt)
        return jit.captured

    def _no_bf16(self, tensor: Any) -> Any:
        return tensor.float() if tensor.dtype == self._tiny.dtypes.bfloat16 else tensor

    def upload(self, array: Array) -> Any:
        if array.dtype == BFLOAT16:
            return self._tiny.Tensor(array.view(np.uint16)).bitcast(self._tiny.dtypes.bfloat16).clone().realize()
        return self._tiny.Tensor(array).clone().realize()

    def download(self, tensor: Any) -> Array:
        if tensor.dtype == self._tiny.dtypes.bfloat16:
            return np.asarray(tensor.bitcast(self._tiny.dtypes.uint16).numpy()).view(BFLOAT16)
        return np.asarray(tensor.numpy())

    def wait(self, result: Any) -> None:
        self._device.synchronize()

    def autotunes(self) -> bool:
        return any(os.environ.get(name, "0") != "0" for name in ("BEAM", "JITBEAM"))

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


def _check_names(names: list[str], package: Path) -> None:
    """tinygrad ignores a variable that it does not know, so look for each name in its source."""
    if not names:
        return
    source = "".join(path.read_text("utf-8") for path in package.rglob("*.py") if "autogen" not in path.parts)
    for name in names:
        if not name.isupper() or (f'"{name}"' not in source and f"'{name}'" not in source):
            raise Failed(f"tinygrad does not read opt.{name}. Its options are its variables, such as opt.BEAM=2")
