"""XLA by itself."""

import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxlib import _jax as native

from jitlap.backends.common import hlo
from jitlap.backends.jax.adapter import Jax
from jitlap.worker.backend import Backend
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.errors import Unsupported
from jitlap.worker.kernels import Call, Launch

_TRITON = "xla_gpu_enable_triton_gemm"


class Xla(Jax):
    """StableHLO compiled and executed by XLA's own client, with no framework in the timed path."""

    graph = "stablehlo"
    package = "jaxlib"
    forks = True
    files = ("mlir",)
    shards = False
    default_for = "mlir"
    tuning_variables = ("XLA_*",)

    def load(self, bundle: Bundle) -> None:
        if bundle.recipe.file_kind is None:
            return super().load(bundle)
        if bundle.is_for_iree:
            raise Unsupported("XLA takes only StableHLO and HLO, and this file has other dialects. Run it on iree")
        jax.config.update("jax_enable_x64", True)
        if self.setup.kind == "cuda" and not self._tf32:
            # A file's products may allow TF32. cuBLAS has been told to refuse it, but Triton cannot be.
            self.options.setdefault(_TRITON, self._compiler_options.setdefault(_TRITON, False))
        return Backend.load(self, bundle)

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        client, devices, options = self._device.client, native.DeviceList((self._device,)), native.CompileOptions()
        options.env_option_overrides = list(self._compiler_options.items())
        if self.setup.kind != "cpu":  # the default is the GPU numbered 0
            options.device_assignment = native.DeviceAssignment.create(np.array([[self._device.id]]))
        code = self._source(stage).read_bytes()
        if b"lapack_" in code:  # JAX would do this as it lowers such a call
            importlib.import_module("jaxlib.lapack")._lapack.initialize()
        stored = self.setup.store and self.setup.store / f"{stage.name}.executable"
        if stored and stored.exists():
            executable = client.deserialize_executable(stored.read_bytes(), devices, options)
        else:
            executable = client.compile_and_load(code, devices, options)
            if stored:
                stored.write_bytes(executable.serialize())
        self._executables[stage.name] = executable
        execute, weights = executable.execute, self._weights(stage)
        return lambda *inputs: execute([*weights, *inputs])

    def imported(self, stage: StageSpec, call: Call) -> tuple[str, Sequence[Launch]]:
        computation = native.mlir.mlir_module_to_xla_computation(self._source(stage).read_bytes())
        text = hlo.text_of(computation.as_hlo_module())
        return text, hlo.launches(text, self._inputs(stage), inline=True)

    def _weights(self, stage: StageSpec) -> list[Any]:
        return [] if self.bundle.recipe.file_kind else super()._weights(stage)

    def _source(self, stage: StageSpec) -> Path:
        return self.graph_path(stage) if self.bundle.recipe.file_kind else self._export.bytecode(stage)
