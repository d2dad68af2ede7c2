"""TensorFlow."""

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from jitlap.backends.common import gpu_drivers, hlo, stablehlo
from jitlap.backends.common.device_time import DeviceTimes
from jitlap.backends.tensorflow import protos
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.backend import Backend, Setup, as_word
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.devices import Device
from jitlap.worker.errors import Failed, Unavailable, suggest
from jitlap.worker.kernels import Call, Event, Launch

_NARROWED = {"int64": "int32", "float64": "float32", "complex128": "complex64"}
_GPU = "GPU:0"  # among those that are visible
_POOLS = ("intra_op_parallelism_threads", "inter_op_parallelism_threads")


class TensorFlow(Backend):
    """tf.function with XLA, around the model as one StableHLO op, with weights as variables."""

    graph = "stablehlo"
    package = "tensorflow"
    oldest = "2.20"
    forks = True
    devices = ("cpu", "cuda", "rocm")
    sets_threads = True
    aliases = ("tf",)
    distributions = {"tensorflow": "tensorflow"}
    cuda_build = "tensorflow[and-cuda]"
    tuning_variables = ("TF_XLA_*", "TF_ENABLE_*")
    passes_as = "jax"
    reproducer = "reproducer.txt"

    @classmethod
    def variant_for(cls, setup: Setup) -> str:
        return stablehlo.variant(setup)

    def start(self) -> None:
        self.options = {_POOLS[0]: self.setup.threads, _POOLS[1]: 1, **self.options}
        for name, value in self.native_options.items():
            if name in _POOLS:
                getattr(tf.config.threading, f"set_{name}")(int(value))
            elif name.startswith(("xla_", "tf_xla_")):
                variable = "XLA_FLAGS" if name.startswith("xla_") else "TF_XLA_FLAGS"
                os.environ[variable] = f"{os.environ.get(variable, '')} --{name}={as_word(value)}".strip()
            else:
                raise Failed(f"opt.{name} is no xla_ or tf_xla_ flag, and no thread pool. {suggest(name, _POOLS)}")
        tf32 = self.settle_tf32()
        self._times = DeviceTimes()
        if self.setup.kind == "cpu":
            tf.config.set_visible_devices([], "GPU")
        else:
            self._open_gpu(tf32)
        self._functions: dict[str, Any] = {}
        self._optimised: dict[str, str] = {}

    def _open_gpu(self, tf32: bool) -> None:
        """It becomes the only one, and so the default. A module for a GPU refuses to run anywhere else."""
        kind, index = self.setup.kind, self.setup.indices.start
        advice = gpu_drivers.how_to_install(*((self.cuda_build, 12) if kind == "cuda" else ("tensorflow-rocm", None)))
        if not (tf.test.is_built_with_cuda() if kind == "cuda" else tf.test.is_built_with_rocm()):
            raise Unavailable(f"TensorFlow {tf.__version__} was not built for {kind}. {advice}")
        gpus = tf.config.list_physical_devices("GPU")
        gpu_drivers.find(self.setup, "TensorFlow")
        if (gpu := next((listed for listed in gpus if listed.name.endswith(f":{index}")), None)) is None:
            raise Unavailable(f"TensorFlow lacks the libraries for {self.setup.device} that its log names. {advice}")
        tf.config.set_visible_devices([gpu], "GPU")
        tf.config.experimental.set_memory_growth(gpu, True)
        tf.config.experimental.enable_tensor_float_32_execution(tf32)
        self.wait = lambda result: tf.test.experimental.sync_devices()  # type: ignore[method-assign]

    def load(self, bundle: Bundle) -> None:
        super().load(bundle)
        self._export = stablehlo.Export(
            bundle, self.variant, lambda weight: tf.Variable(self.upload(weight), trainable=False)
        )

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        weights, results = self._export.weights(stage), self._export.results(stage)
        # This is the op that jax2tf emits, without the need for JAX in this environment.
        attributes = {
            "module": self._export.bytecode(stage).read_bytes(),
            "version": self._export.version,
            "Tout": [dtype for dtype, _ in results],
            "Sout": [shape for _, shape in results],
            "platforms": [self.setup.kind.upper()],
        }

        def model(*inputs: Any) -> Any:
            return xla.call_module([*weights, *inputs], **attributes)

        function: Callable[..., Any] = tf.function(model, jit_compile=True, autograph=False)
        self._functions[stage.name] = function
        return function

    def launches(self, stage: StageSpec, call: Call) -> Sequence[Launch]:
        tell = self._functions[stage.name].experimental_get_compiler_ir(*call.inputs)
        text = self._optimised[stage.name] = tell(stage="optimized_hlo")
        digests = protos.constants(tell(stage="optimized_hlo_serialized")) if hlo.ELIDED in text else {}
        return hlo.launches(text, slice(len(stage.inputs)), digests=digests)

    def profile(self, stage: StageSpec, call: Call, count: int) -> list[Event]:
        with tempfile.TemporaryDirectory() as folder:
            with tf.profiler.experimental.Profile(folder):
                call(count)
            (path,) = Path(folder).rglob("*.xplane.pb")
            return protos.events(path.read_bytes(), on_gpu=self.setup.kind != "cpu")

    def imported(self, stage: StageSpec, call: Call) -> tuple[str, Sequence[Launch]]:
        text = self._functions[stage.name].experimental_get_compiler_ir(*call.inputs)(stage="hlo")
        return text, hlo.launches(text, slice(len(stage.inputs)), inline=True)

    def optimised(self, stage: StageSpec) -> str:
        return self._optimised[stage.name]

    def upload(self, array: Array) -> Any:
        if not self._export.x64 and array.dtype.name in _NARROWED:
            array = array.astype(_NARROWED[array.dtype.name])
        tensor = tf.constant(arrays.untag(array))
        if self.setup.kind != "cpu":
            with tf.device(_GPU):
                self.wait(tensor := tf.identity(tensor))
        return tensor

    def download(self, tensor: Any) -> Array:
        return np.asarray(tensor.numpy())

    def autotunes(self) -> bool:
        return stablehlo.autotunes(self.setup)

    def describe_device(self) -> Device | None:
        return None if self.setup.kind == "cpu" else gpu_drivers.find(self.setup, "TensorFlow").device

    def device_seconds(self, stage: StageSpec, call: Call) -> float | None:
        return self._times.next(stage, lambda count: [event.seconds for event in self.profile(stage, call, count)])

    def device_memory(self) -> int | None:
        return None if self.setup.kind == "cpu" else int(tf.config.experimental.get_memory_info(_GPU)["peak"])

    def compilations(self) -> int:
        return sum(function.experimental_get_tracing_count() for function in self._functions.values())
