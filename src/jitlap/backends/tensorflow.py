"""TensorFlow."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from jitlap.backends.stablehlo import Export
from jitlap.capture import hlo, tensorflow_protos
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.backend import Backend
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.errors import Failed, suggest
from jitlap.worker.kernels import Call, Event, Launch

_NARROWED = {"int64": "int32", "float64": "float32", "complex128": "complex64"}
_POOLS = ("intra_op_parallelism_threads", "inter_op_parallelism_threads")


class TensorFlow(Backend):
    """tf.function with XLA, around the model as one StableHLO op, with weights as variables."""

    graph = "stablehlo"
    package = "tensorflow"
    sets_threads = True

    def start(self) -> None:
        self.options = {_POOLS[0]: self.setup.threads, _POOLS[1]: 1, **self.options}
        for name, value in self.options.items():
            if name in _POOLS:
                getattr(tf.config.threading, f"set_{name}")(int(value))
            elif name.startswith(("xla_", "tf_xla_")):
                variable = "XLA_FLAGS" if name.startswith("xla_") else "TF_XLA_FLAGS"
                spelt = str(value).lower() if isinstance(value, bool) else value
                os.environ[variable] = f"{os.environ.get(variable, '')} --{name}={spelt}".strip()
            else:
                raise Failed(f"opt.{name} is no xla_ or tf_xla_ flag, and no thread pool. {suggest(name, _POOLS)}")
        tf.config.set_visible_devices([], "GPU")
        self._functions: dict[str, Any] = {}
        self._optimised: dict[str, str] = {}

    def load(self, bundle: Bundle) -> None:
        super().load(bundle)
        self._export = Export(bundle, lambda array: tf.Variable(self.upload(array), trainable=False))

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        weights, results = self._export.weights(stage), self._export.results(stage)
        # This is the op that jax2tf emits, without the need for JAX in this environment.
        attributes = {
            "module": self._export.bytecode(stage).read_bytes(),
            "version": self._export.version,
            "Tout": [dtype for dtype, _ in results],
            "Sout": [shape for _, shape in results],
            "platforms": ["CPU"],
        }

        def model(*inputs: Any) -> Any:
            return xla.call_module([*weights, *inputs], **attributes)

        function: Callable[..., Any] = tf.function(model, jit_compile=True, autograph=False)
        self._functions[stage.name] = function
        return function

    def launches(self, stage: StageSpec, call: Call) -> Sequence[Launch]:
        tell = self._functions[stage.name].experimental_get_compiler_ir(*call.inputs)
        text = self._optimised[stage.name] = tell(stage="optimized_hlo")
        digests = tensorflow_protos.constants(tell(stage="optimized_hlo_serialized")) if hlo.ELIDED in text else {}
        return hlo.launches(text, slice(len(stage.inputs)), digests=digests)

    def profile(self, stage: StageSpec, call: Call, count: int) -> list[Event]:
        with tempfile.TemporaryDirectory() as folder:
            with tf.profiler.experimental.Profile(folder):
                call(count)
            (path,) = Path(folder).rglob("*.xplane.pb")
            return tensorflow_protos.events(path.read_bytes())

    def imported(self, stage: StageSpec, call: Call) -> tuple[str, Sequence[Launch]]:
        text = self._functions[stage.name].experimental_get_compiler_ir(*call.inputs)(stage="hlo")
        return text, hlo.launches(text, slice(len(stage.inputs)), inline=True)

    def optimised(self, stage: StageSpec) -> str:
        return self._optimised[stage.name]

    def upload(self, array: Array) -> Any:
        if not self._export.x64 and array.dtype.name in _NARROWED:
            array = array.astype(_NARROWED[array.dtype.name])
        return tf.constant(arrays.untag(array))

    def download(self, tensor: Any) -> Array:
        return np.asarray(tensor.numpy())

    def compilations(self) -> int:
        return sum(function.experimental_get_tracing_count() for function in self._functions.values())
