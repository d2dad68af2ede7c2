"""JAX."""

from __future__ import annotations

import functools
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jitlap.backends.stablehlo import Export
from jitlap.capture import hlo
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.backend import Backend
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.errors import Failed, suggest
from jitlap.worker.kernels import Call, Event, Launch


class Jax(Backend):
    """jax.jit and XLA, on the model lowered by torchax, with weights as arguments."""

    graph = "stablehlo"
    package = "jax"
    sets_threads = True

    def start(self) -> None:
        # XLA sizes its CPU thread pools from this variable. The better known Eigen flag does nothing.
        os.environ["PJRT_NPROC"] = str(self.setup.threads)
        jax.config.update("jax_platforms", "cpu")
        if self.setup.store:
            jax.config.update("jax_compilation_cache_dir", str(self.setup.store))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        self._compiler_options = {}
        self._lowered: dict[str, Any] = {}
        self._executables: dict[str, Any] = {}
        for name, value in self.options.items():
            value = {"true": True, "false": False}.get(str(value).lower(), value)
            if name.startswith("xla_"):
                self._compiler_options[name] = value
            elif name in jax.config.values:
                jax.config.update(name, value)
            else:
                raise Failed(f"opt.{name} is no xla_ flag and no JAX setting. {suggest(name, jax.config.values)}")
        self._device = jax.devices()[0]

    def load(self, bundle: Bundle) -> None:
        super().load(bundle)
        self._export = Export(bundle, self.upload)
        jax.config.update("jax_enable_x64", self._export.x64)

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        exported = jax.export.deserialize(bytearray(self.graph_path(stage).read_bytes()))
        weights = self._weights(stage)
        shapes = [jax.ShapeDtypeStruct(value.shape, value.dtype) for value in exported.in_avals]
        donated = [len(weights) + index for index in self.consumed(stage)]
        lowered = jax.jit(exported.call, donate_argnums=donated).lower(*shapes)
        compiled = lowered.compile(self._compiler_options)
        if self.setup.captures:
            self._lowered[stage.name], self._executables[stage.name] = lowered, compiled.runtime_executable()
        return functools.partial(compiled, *weights)

    def consumed(self, stage: StageSpec) -> list[int]:
        return self.bundle.cache_inputs(stage)

    def launches(self, stage: StageSpec, call: Call) -> Sequence[Launch]:
        (module,) = self._executables[stage.name].hlo_modules()
        return hlo.launches(hlo.text_of(module), self._inputs(stage))

    def profile(self, stage: StageSpec, call: Call, count: int) -> list[Event]:
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level, options.enable_hlo_proto = 0, False
        with tempfile.TemporaryDirectory() as folder:
            with jax.profiler.trace(folder, profiler_options=options):
                call(count)
            (path,) = Path(folder).rglob("*.xplane.pb")
            lines = [line for plane in jax.profiler.ProfileData.from_file(str(path)).planes for line in plane.lines]
            events = [
                Event(op, event.duration_ns / 1e9, event.start_ns / 1e9, thread)
                for thread, line in enumerate(lines)
                for event in line.events
                if (op := dict(event.stats).get("hlo_op"))
            ]
        return sorted(events, key=lambda event: event.start or 0)

    def imported(self, stage: StageSpec, call: Call) -> tuple[str, Sequence[Launch]]:
        lowered = self._lowered[stage.name]
        text = hlo.text_of(lowered.compiler_ir("hlo").as_hlo_module())
        return lowered.as_text(), hlo.launches(text, self._inputs(stage), inline=True)

    def optimised(self, stage: StageSpec) -> str:
        return "\n".join(module.to_string() for module in self._executables[stage.name].hlo_modules())

    def _weights(self, stage: StageSpec) -> list[Any]:
        return self._export.weights(stage)

    def _inputs(self, stage: StageSpec) -> slice:
        return slice(len(self._weights(stage)), None)

    def upload(self, array: Array) -> Any:
        return jax.device_put(arrays.untag(array), self._device).block_until_ready()

    def download(self, tensor: Any) -> Array:
        return np.asarray(tensor)

    def wait(self, result: Any) -> None:
        for tensor in result:
            tensor.block_until_ready()
