"""XLA by itself."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax

from jitlap.backends.common import hlo
from jitlap.backends.jax import versions
from jitlap.backends.jax.adapter import Jax
from jitlap.worker.backend import Backend
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.errors import Unsupported
from jitlap.worker.kernels import Call, Launch

_TRITON = "xla_gpu_enable_triton_gemm"


class Xla(Jax):
    """StableHLO compiled and executed by XLA's own client, with no framework in the timed path."""

    graph = "stablehlo"
    framework = ""
    package = "jaxlib"
    oldest = "0.7"
    forks = True
    files = ("mlir",)
    shards = False
    default_for = "mlir"
    cuda_build = "jax[cuda13]"
    tuning_variables = ("XLA_*",)
    passes_as = "jax"
    reproducer = "jax/reproducer.txt"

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
        stored = self.setup.store and self.setup.store / f"{stage.name}.executable"
        if stored and stored.exists():
            options = versions.compile_options(self._device, self._compiler_options)
            executable = self._device.client.deserialize_executable(stored.read_bytes(), *options)
        else:
            executable = versions.compile_module(self._device, self._source(stage).read_bytes(), self._compiler_options)
            if stored:
                stored.write_bytes(versions.serialized(self._device, executable))
        self._executables[stage.name] = executable
        execute, weights = executable.execute, self._weights(stage)
        return lambda *inputs: execute([*weights, *inputs])

    def imported(self, stage: StageSpec, call: Call) -> tuple[str, Sequence[Launch]]:
        text = hlo.text_of(versions.as_hlo(self._source(stage).read_bytes()))
        return text, hlo.launches(text, self._inputs(stage), inline=True)

    def _weights(self, stage: StageSpec) -> list[Any]:
        return [] if self.bundle.recipe.file_kind else super()._weights(stage)

    def _source(self, stage: StageSpec) -> Path:
        return self.graph_path(stage) if self.bundle.recipe.file_kind else self._export.bytecode(stage)
