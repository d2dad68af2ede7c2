"""IREE."""

import hashlib
import importlib.util
import os
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import iree.runtime as runtime
import numpy as np

from jitlap.backends.common import onnx_file
from jitlap.backends.common.device_time import DeviceTimes
from jitlap.backends.iree import capture, devices, onnx_import, shared_weights, versions
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.backend import Backend, as_word
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.devices import Device
from jitlap.worker.errors import Failed, Unsupported, means_out_of_memory
from jitlap.worker.kernels import Call, Event, Launch, short_type

# At O2, fused layer norms in BERT and ViT need more than the default 32 KiB of stack. The threads get room to match.
_STACK_LIMIT = 1 << 20
_TUNING_SPEC = "iree-codegen-tuning-spec-path"

_STATIC = "static-shapes"  # in the cache, so that later workers and packs know too
_AGGRESSIVE_FUSION = "iree-dispatch-creation-enable-aggressive-fusion"
_FLAGS = {
    "iree-hal-target-device": "local",
    "iree-hal-local-target-device-backends": "llvm-cpu",
    "iree-llvmcpu-target-cpu": "host",
    "iree-opt-level": "O2",
    "iree-opt-data-tiling": True,
    "iree-global-opt-use-im2col-for-convs": True,  # lets convolutions use the data-tiled matmul
    "iree-llvmcpu-stack-allocation-limit": _STACK_LIMIT,
    "task_worker_stack_size": 2 * _STACK_LIMIT,
}


class Iree(Backend):
    """IREE, on the host CPU or on a GPU, or with a target to only compile for."""

    graph = "onnx"
    files = ("mlir",)
    package = "iree.compiler"
    oldest = "3.9"
    forks = True
    devices = tuple(devices.DRIVERS)
    sets_threads = True
    has_targets = True
    packs = True
    cpu_option = "iree-llvmcpu-target-cpu"
    distributions = {
        "iree": "iree-base-compiler iree-base-runtime onnx",
        "iree.compiler": "iree-base-compiler onnx",
        "iree.runtime": "iree-base-runtime",
    }
    needs = ("onnx",)
    source_folders = ("compiler/bindings/python",)
    tuning_variables = ("IREE_*",)
    switches = {
        "data tiling": ("iree-opt-data-tiling", False),
        "im2col": ("iree-global-opt-use-im2col-for-convs", "default"),
        "aggressive fusion": ("iree-dispatch-creation-enable-aggressive-fusion", False),
        "constant hoisting": ("iree-opt-const-expr-hoisting", False),
        "optimisation level O2": ("iree-opt-level", "O1"),
        "optimisation level O1": ("iree-opt-level", "O0"),
        "the host CPU's instructions": ("iree-llvmcpu-target-cpu", "generic"),
        "the Vulkan device's features": ("iree-vulkan-target", "vp_android_baseline_2022"),
    }
    reproducer = "reproducer.txt"

    def start(self) -> None:
        self.settle_tf32(False)
        self._given = {name.lstrip("-"): value for name, value in self.native_options.items()}
        if self.setup.packed_by is None:
            self._compiler = importlib.import_module("iree.compiler.tools.binaries").find_tool("iree-compile")
            if importlib.util.find_spec("onnx") is None:
                raise ModuleNotFoundError("IREE's importer needs the module 'onnx'", name="onnx")
            self._files = _fingerprint(self._given)
        else:
            self.package = "iree.runtime"  # type: ignore[misc]
            self._files = next(self.setup.cache.glob("*.vmfb")).stem.rpartition("-")[2]
        self._times = DeviceTimes()
        is_cpu = self.setup.kind == "cpu"
        tuned = _FLAGS if is_cpu else {}
        if tuned and self.setup.packed_by is None:
            tuned = versions.known_flags(self._compiler, tuned)
        self.options = {**tuned, "task_topology_max_group_count": self.setup.threads}
        self.options |= self._given
        runtime.flags.parse_flags(*self._flags(of_runtime=True))
        self._gpu = devices.open_gpu(self.setup, self.notes) if self.setup.device and not is_cpu else None
        if not is_cpu:
            own = self._gpu.flags if self._gpu else devices.target_flags(str(self.setup.target))
            if "iree-vulkan-target" in self._given and self.setup.kind == "vulkan":
                own["iree-hal-target-device"] = "vulkan"  # or the flag would have no effect
            self.options = own | self.options
        self._config = runtime.Config(device=self._gpu.device) if self._gpu else runtime.Config("local-task")
        self._functions: dict[str, Callable[..., Any]] = {}
        self._weights: shared_weights.Weights | None = None

    def load(self, bundle: Bundle) -> None:
        super().load(bundle)
        if bundle.passes_doubles:  # or IREE would take their bytes for fp32 values
            self.options = {"iree-input-demote-f64-to-f32": False} | self.options
        if bundle.is_for_training and self.setup.packed_by is None:
            # In 3.14, it fails on a loss and its gradient: "operand #1 does not dominate this use".
            self.options = versions.known_flags(self._compiler, {_AGGRESSIVE_FUSION: False}) | self.options
        if bundle.shares_weights and len(set(map(self.graph_path, bundle.stages))) > 1 and self.setup.kind == "cpu":
            self._weights = shared_weights.Weights()
            if "iree-opt-data-tiling" not in self._given:
                self.options |= shared_weights.FLAGS | self._given

    def _flags(self, of_runtime: bool = False) -> list[str]:
        """IREE spells the runtime's flags with underscores, and the compiler's with hyphens."""
        chosen = {name: value for name, value in self.options.items() if ("_" in name) == of_runtime}
        return [f"--{name}={as_word(value)}" for name, value in chosen.items() if value != "default"]

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        try:
            return self._compile(stage)
        except (Failed, Unsupported) as error:
            if self.graph_path(stage) == super().graph_path(stage):
                raise
            self.notes.append(f"IREE cannot compile one graph for all shapes, so each has its own: {error}")
            (self.setup.cache / _STATIC).touch()
            return self._compile(stage)

    def _compile(self, stage: StageSpec) -> Callable[..., Any]:
        imported, compiled, dumps = (str(self._path(stage, kind)) for kind in ("mlirbc", "vmfb", "dumps"))
        archive = self._path(stage, "irpa")
        if compiled in self._functions:
            return self._functions[compiled]
        if not Path(compiled).exists():
            source, flags = str(self.graph_path(stage)), self._flags()
            flags += capture.flags(Path(dumps)) if self.setup.captures else []
            flags += [f"--iree-parameter-export={shared_weights.SCOPE}={archive}"] if self._weights else []
            if source.endswith(".onnx"):
                with self.phase("importing ONNX"):
                    self._import(source, imported)
                source = imported
            with self.phase("iree-compile"):
                _run([self._compiler, source, "-o", compiled, *flags])
            Path(imported).unlink(missing_ok=True)
        if not self.setup.device:
            return lambda *_: None
        instance = self._config.vm_instance
        served = [self._weights.module(instance, archive)] if self._weights and archive.exists() else []
        *_, module = runtime.load_vm_modules(*served, runtime.VmModule.mmap(instance, compiled), config=self._config)
        # The plain entry point returns when the device is done. Its twin, NAME$async, would not.
        return self._functions.setdefault(compiled, module["main"])

    def _import(self, graph: str, output: str) -> None:
        if self.bundle.traits.is_one_trace:  # it has no weights, and a process for each would double the time
            onnx_import.main(graph, output)
        else:
            _run([sys.executable, onnx_import.__file__, graph, output])

    def launches(self, stage: StageSpec, call: Call) -> Sequence[Launch]:
        return capture.launches(self._path(stage, "dumps"))

    def tally(self, stage: StageSpec, call: Call) -> tuple[int, int]:
        return capture.tally(module := self._path(stage, "vmfb"), versions.disassembly(module))

    def products(self, stage: StageSpec, call: Call) -> Sequence[Launch]:
        return capture.named(self._path(stage, "vmfb"))

    def profile(self, stage: StageSpec, call: Call, count: int) -> list[Event]:
        """In IREE's own tool, since its Python runtime cannot write a profile. The first call is a cold one."""
        reader, trace = versions.tool("iree-profile"), self._path(stage, "ireeprof")
        command = [versions.tool("iree-benchmark-module"), f"--module={self._path(stage, 'vmfb')}", "--function=main"]
        for index in range(len(stage.inputs)):
            array, raw = arrays.untag(self.bundle.input(stage, index)), self._path(stage, f"{index}.bin")
            raw.write_bytes(array.tobytes())
            kind = "i1" if array.dtype == bool else short_type(array.dtype.name).replace("u", "ui")
            command.append(f"--input={'x'.join([*map(str, array.shape), kind])}=@{raw}")
        if (archive := self._path(stage, "irpa")).exists():
            command += [f"--parameters={shared_weights.SCOPE}={archive}", "--parameter_mode=file"]
        uri, mode = (self._gpu.uri, "dispatch-events") if self._gpu else ("local-task", "host-execution")
        command += [f"--device={uri}", *self._flags(of_runtime=True), f"--benchmark_min_time={count + 1}x"]
        profiling = [f"--device_profiling_mode={mode},executable-metadata", f"--device_profiling_output={trace}"]
        _run([*command, *profiling])
        listed = _run([reader, "dispatch", "--format=jsonl", "--dispatch_events", str(trace)])
        return capture.events(listed, count + 1)

    def describe_device(self) -> Device | None:
        return self._gpu.described if self._gpu else None

    def device_seconds(self, stage: StageSpec, call: Call) -> float | None:
        if self.bundle.traits.stages_are_shapes:  # each shape would take two more processes
            return None
        return self._times.next(stage, lambda count: [event.seconds for event in self.profile(stage, call, count)])

    def device_memory(self) -> int | None:
        return self._gpu.device.allocator.statistics.get("device_bytes_peak") if self._gpu else None

    def imported(self, stage: StageSpec, call: Call) -> tuple[str, Sequence[Launch]] | None:
        return onnx_file.imported(path) if (path := self.graph_path(stage)).suffix == ".onnx" else None

    def _path(self, stage: StageSpec, kind: str) -> Path:
        return self.setup.cache / f"{self.graph_path(stage).stem}-{self._files}.{kind}"

    def graph_path(self, stage: StageSpec) -> Path:
        """A language model's two shapes are worth a compile each."""
        is_dynamic = self.bundle.recipe.vary and self.bundle.kind_for(self.graph) == self.graph
        if is_dynamic and not (self.setup.cache / _STATIC).exists():
            return self.bundle.dynamic_path(self.graph, stage)
        return super().graph_path(stage)

    def upload(self, array: Array) -> Any:
        return runtime.asdevicearray(self._config.device, arrays.untag(array))

    def download(self, tensor: Any) -> Array:
        if self.setup.kind == "vulkan":
            return devices.read(self._config.device, tensor)
        return np.array(tensor.to_host())

    def unpack(self, result: Any) -> Sequence[Any]:
        return result if isinstance(result, tuple) else [result]


def _fingerprint(options: dict[str, Any]) -> str:
    """Of the files that options name, such as a tuning spec. A relative path starts at the case's folder."""
    digest = hashlib.sha256()
    for name, value in options.items():
        if os.path.isfile(str(value)):
            digest.update(Path(str(value)).read_bytes())
        elif name == _TUNING_SPEC and value != "default":
            raise Failed(f"opt.{name} is {value}, but {os.path.abspath(str(value))} is no file. Correct the path")
    return digest.hexdigest()[:12]


def _run(command: list[str]) -> str:
    # In 3.14, the compiler hands its linker the temporary folder's path through a shell, without quotes.
    plain = {} if re.fullmatch(r"[\w/.+-]*", os.environ.get("TMPDIR", "")) else {"TMPDIR": "/tmp"}
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=os.environ | plain)
    sys.stderr.write(done.stderr)
    if done.returncode == 0:
        return done.stdout
    if means_out_of_memory(done.stderr):
        raise MemoryError("IREE's compiler ran out of memory")
    if re.search(r"failed to legalize .*onnx\.DequantizeLinear.*block_size = [1-9]", done.stderr):
        raise Unsupported("IREE cannot compile a DequantizeLinear whose scales are in groups, as those of w4 are")
    if re.search(r"profiling is not implemented", done.stderr):
        raise Unsupported("this build of IREE has no profiler for this device")
    tool = "IREE's ONNX importer" if command[0] == sys.executable else Path(command[0]).name
    cause = re.search(r"(?:error: |^\S*Error: |Unknown command line).*", done.stderr, re.MULTILINE)
    last = done.stderr.strip().rpartition("\n")[2]
    raise Failed(f"{tool} exited with status {done.returncode}: {cause[0] if cause else last}")
