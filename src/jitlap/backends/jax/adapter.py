"""JAX."""

import functools
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jitlap.backends.common import hlo, stablehlo
from jitlap.backends.common.device_time import DeviceTimes
from jitlap.backends.jax import native, placement, training_step, versions
from jitlap.worker import arrays, user_function
from jitlap.worker.arrays import Array
from jitlap.worker.backend import Backend, Setup
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.devices import Device
from jitlap.worker.errors import Failed, suggest
from jitlap.worker.kernels import Call, Event, Launch


class Jax(Backend):
    """jax.jit and XLA, on a JAX function, or on a module lowered by torchax with weights as arguments."""

    graph = "stablehlo"
    framework = "jax"
    fixed_build = "jax==0.10.2"
    package = "jax"
    oldest = "0.7"
    forks = True
    devices = ("cpu", "cuda", "rocm")
    sets_threads = True
    shards = True
    distributions = {"jax": "jax", "jaxlib": "jax", "flatbuffers": "flatbuffers", "torchax": "torchax"}
    cuda_build = "jax[cuda13]"
    needs = ("flatbuffers",)
    tuning_variables = ("JAX_*",)
    passes = {
        "xla_disable_hlo_passes": """
        algsimp cse constant_folding reshape-mover transpose-folding dot-merger simplify-while-loops simplify-sorts
        simplify-conditional tree_reduction_rewriter reduce-window-rewriter simplify-fp-conversions gather_simplifier
        dot-library-rewriter cpu-parallel-task-assigner multi_output_fusion fusion"""
    }
    switches = {"LLVM's optimisation": ("xla_backend_optimization_level", 0)}
    reproducer = "reproducer.txt"
    script_hooks = {"jax._src.compiler": "jitlap.backends.jax.script:hook"}

    @classmethod
    def variant_for(cls, setup: Setup) -> str:
        return stablehlo.variant(setup)

    def start(self) -> None:
        # XLA sizes its CPU thread pools from this variable. The better known Eigen flag does nothing.
        os.environ["PJRT_NPROC"] = str(self.setup.threads)
        self._tf32 = self.settle_tf32()
        if self.setup.store:
            jax.config.update("jax_compilation_cache_dir", str(self.setup.store))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        self._compiler_options: dict[str, Any] = {}
        self._model: native.Model | None = None
        self._lowered: dict[str, Any] = {}
        self._executables: dict[str, Any] = {}
        for name, value in self.native_options.items():
            value = {"true": True, "false": False}.get(str(value).lower(), value)
            if name.startswith("xla_"):
                self._compiler_options[name] = value
            elif name in jax.config.values:
                jax.config.update(name, value)
            else:
                raise Failed(f"opt.{name} is no xla_ flag and no JAX setting. {suggest(name, jax.config.values)}")
        devices = placement.open_all(self.setup)
        self._device, self._layout, self._times = devices[0], placement.Layout(devices), DeviceTimes()

    def load(self, bundle: Bundle) -> None:
        super().load(bundle)
        if bundle.framework == self.framework:
            self._model = training_step.model_of(user_function.call(bundle.recipe), bundle.recipe)
            self._model.require_weights_of(bundle)
            return
        self._export = stablehlo.Export(
            bundle, self.variant, lambda weight: _put(weight, self._layout.of_weight(weight))
        )
        jax.config.update("jax_enable_x64", self._export.x64)

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        weights, donated = self._weights(stage), self.consumed(stage)
        shardings = self._layout.arrange(self.bundle, stage, weights, self.notes)
        with self.phase("tracing and lowering"):
            function: Any = self._model
            if function:
                shapes = list(map(versions.shape_of, self.bundle.inputs(stage)))
            else:
                exported = versions.exported(self._export, self.bundle, stage, self.setup.kind)
                function, shapes = exported.call, list(map(versions.shape_of, exported.in_avals))
            jitted = jax.jit(function, donate_argnums=[len(weights) + index for index in donated], **shardings)
            lowered = jitted.lower(*shapes)
        with self.phase("XLA"):
            compiled = lowered.compile(self._compiler_options)
        self._executables[stage.name] = compiled.runtime_executable()
        if self.setup.captures:
            self._lowered[stage.name] = lowered
        return functools.partial(compiled, *weights)

    def consumed(self, stage: StageSpec) -> list[int]:
        return self.bundle.cache_inputs(stage)

    def launches(self, stage: StageSpec, call: Call) -> Sequence[Launch]:
        (module,) = self._executables[stage.name].hlo_modules()
        return hlo.launches(hlo.text_of(module), self._inputs(stage))

    def profile(self, stage: StageSpec, call: Call, count: int) -> list[Event]:
        """Of the first device."""
        events = [
            Event(stats["hlo_op"], event.duration_ns / 1e9, event.start_ns / 1e9, thread)
            for thread, event, stats in self._traced(call, count)
            if stats.get("hlo_op") and (self.setup.kind != "cpu" or not int(stats.get("device_ordinal", 0)))
        ]
        return sorted(events, key=lambda event: event.start or 0)

    def _traced(self, call: Call, count: int) -> list[tuple[int, Any, dict[str, Any]]]:
        """Each event with its thread. A GPU's are those of its streams, since the host's only time the launches."""
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level, options.enable_hlo_proto = 0, False
        with tempfile.TemporaryDirectory() as folder:
            with jax.profiler.trace(folder, profiler_options=options):
                call(count)
            (path,) = Path(folder).rglob("*.xplane.pb")
            profile, gpu = jax.profiler.ProfileData.from_file(str(path)), f"/device:GPU:{self.setup.indices.start}"
            lines = [
                line
                for plane in profile.planes
                for line in plane.lines
                if self.setup.kind == "cpu" or (plane.name == gpu and line.name.startswith("Stream"))
            ]
            return [(thread, event, dict(event.stats)) for thread, line in enumerate(lines) for event in line.events]

    def autotunes(self) -> bool:
        return stablehlo.autotunes(self.setup)

    def describe_device(self) -> Device | None:
        return placement.describe(self.setup, self.notes)

    def device_seconds(self, stage: StageSpec, call: Call) -> float | None:
        def profile(count: int) -> list[float]:
            """A copy from the host renews an input that the call before used up."""
            events = [event for _, event, _ in self._traced(call, count) if "MemcpyH2D" not in event.name]
            return [event.duration_ns / 1e9 for event in sorted(events, key=lambda event: event.start_ns)]

        return None if self.setup.kind == "cpu" else self._times.next(stage, profile)

    def device_memory(self) -> int | None:
        return None if self.setup.kind == "cpu" else (self._device.memory_stats() or {}).get("peak_bytes_in_use")

    def imported(self, stage: StageSpec, call: Call) -> tuple[str, Sequence[Launch]]:
        lowered = self._lowered[stage.name]
        text = hlo.text_of(lowered.compiler_ir("hlo").as_hlo_module())
        return lowered.as_text(), hlo.launches(text, self._inputs(stage), inline=True)

    def optimised(self, stage: StageSpec) -> str:
        return "\n".join(module.to_string() for module in self._executables[stage.name].hlo_modules())

    def _weights(self, stage: StageSpec) -> list[Any]:
        return [] if self._model else self._export.weights(stage)

    def _inputs(self, stage: StageSpec) -> slice:
        return slice(len(self._weights(stage)), None)

    def upload(self, array: Array) -> Any:
        return _put(array, self._layout.of_input(array))

    def download(self, tensor: Any) -> Array:
        return np.asarray(tensor)

    def wait(self, result: Any) -> None:
        for tensor in result:
            tensor.block_until_ready()


def _put(array: Array, place: Any) -> Any:
    return jax.device_put(arrays.untag(array), place).block_until_ready()
