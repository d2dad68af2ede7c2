"""OpenVINO."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov

from jitlap.backends.common import onnx_file
from jitlap.backends.openvino import capture
from jitlap.worker.arrays import BFLOAT16, Array
from jitlap.worker.backend import Backend
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.errors import Failed, Unsupported, suggest
from jitlap.worker.kernels import Call, Event, Launch

_CACHE = "openvino"
_PRECISION = "INFERENCE_PRECISION_HINT"


class OpenVino(Backend):
    """OpenVINO's CPU plugin, tuned for latency, at the precision that the case asks for."""

    graph = "onnx"
    package = "openvino"
    oldest = "2025.1"
    generates_code = False
    forks = True
    sets_threads = True
    binding_seconds = 1e-4
    aliases = ("ov",)
    distributions = {"openvino": "openvino"}
    needs = ("onnx",)
    source_folders = ("src/bindings/python/src",)
    tuning_variables = ("OV_*",)
    fixed_variables = {"CI": "true"}  # turns its telemetry off
    reproducer = "reproducer.txt"

    def start(self) -> None:
        self._core = ov.Core()
        self._compiled: dict[Path, Any] = {}
        self._models: dict[Path, tuple[Any, Any]] = {}  # as read, and as compiled for inspection
        self._counters: dict[str, capture.Counters] = {}
        known = list(self._core.get_property("CPU", "SUPPORTED_PROPERTIES"))
        self.settle_tf32()
        for name in self.native_options:
            if name not in known:
                raise Failed(f"unknown option opt.{name}. {suggest(name, known)}")
        self.options = {
            "PERFORMANCE_HINT": "LATENCY",
            # Left alone, OpenVINO computes an fp32 model in bf16 on the CPUs that have it.
            _PRECISION: self.setup.types.arithmetic.mlir,  # OpenVINO names types as MLIR does
            "INFERENCE_NUM_THREADS": self.setup.threads,
            **self.options,
        }

    def load(self, bundle: Bundle) -> None:
        super().load(bundle)
        self.keep_float_activations("DYNAMIC_QUANTIZATION_GROUP_SIZE", (0,))

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        if (path := self.graph_path(stage)) not in self._compiled:
            self._compiled[path] = self._compile(path)
        model = self._compiled[path]
        request = model.create_infer_request()
        # The request's own infer() would copy every output to NumPy. The one it inherits leaves them in place.
        infer = super(ov.InferRequest, request).infer  # type: ignore[misc]
        bound: list[Any] = [None] * len(model.inputs)
        # A request writes each call's outputs over the last call's, so state goes to two sets of tensors in turn.
        kept = stage.state_outputs
        turns = itertools.cycle([[(i, self.upload(self.bundle.first_state(stage, i))) for i in kept] for _ in range(2)])

        def call(*inputs: Any) -> Any:
            for index, home in next(turns):
                request.set_output_tensor(index, home)
            # Binding an input again costs time, even if it is the same tensor.
            changed = {index: tensor for index, tensor in enumerate(inputs) if tensor is not bound[index]}
            bound[:] = inputs
            infer(changed, True, False)
            return request

        return call

    def _compile(self, path: Path) -> Any:
        config = self._config()
        if (cache := self.setup.cache / _CACHE).exists():
            return self._core.compile_model(path, "CPU", config | {"CACHE_DIR": str(cache)})
        with self.phase("reading the model"):
            read = self._core.read_model(path)
        with self.phase("compiling"):
            model = self._core.compile_model(read, "CPU", config)
        if self.setup.captures:
            counted = self.setup.profiles and self._core.compile_model(read, "CPU", config | {"PERF_COUNT": "YES"})
            self._models[path] = read, counted or model
        used = model.get_property(_PRECISION).get_type_name()
        if _PRECISION not in self.setup.options and used != self.options[_PRECISION]:
            raise Unsupported(
                f"OpenVINO has no {self.setup.precision} arithmetic on this CPU and would compute in {used}. "
                f"To time that anyway, set opt.{_PRECISION}={used}"
            )
        return model

    def _config(self) -> dict[str, str]:
        return {name: _spell(value) for name, value in self.native_options.items()}

    def fill_cache(self) -> None:
        """Writing its cache would add a third to a cold compile."""
        for path in self._compiled:
            config = self._config() | {"CACHE_DIR": str(self.setup.cache / _CACHE)}
            self._compiled[path] = self._core.compile_model(path, "CPU", config)

    def tally(self, stage: StageSpec, call: Call) -> tuple[int, int]:
        return capture.count(self._compiled[self.graph_path(stage)]), 0

    def graph_path(self, stage: StageSpec) -> Path:
        return self.bundle.dynamic_path(self.graph, stage)

    def launches(self, stage: StageSpec, call: Call) -> Sequence[Launch]:
        path = self.graph_path(stage)
        models = self._models.get(path) or (self._core.read_model(path), self._compiled[path])
        return capture.launches(*models, onnx_file.read(path, weights_in=[path.parent]))

    def profile(self, stage: StageSpec, call: Call, count: int) -> list[Event]:
        if stage.name not in self._counters:
            self._counters[stage.name] = capture.Counters(self._models[self.graph_path(stage)][1], call.inputs)
        return self._counters[stage.name].events(count)

    def imported(self, stage: StageSpec, call: Call) -> tuple[str, Sequence[Launch]]:
        return onnx_file.imported(self.graph_path(stage))

    def unpack(self, result: Any) -> list[Any]:
        return list(result.output_tensors)

    def upload(self, array: Array) -> Any:
        if array.dtype != BFLOAT16:
            return ov.Tensor(array)
        tensor = ov.Tensor(ov.Type.bf16, list(array.shape))
        tensor.data.view(np.uint16)[...] = array.view(np.uint16)
        return tensor

    def download(self, tensor: Any) -> Array:
        array = np.array(tensor.data)
        return array.view(BFLOAT16) if tensor.element_type == ov.Type.bf16 else array


def _spell(value: object) -> str:
    text = str(value)
    return {"true": "YES", "false": "NO"}.get(text.lower(), text)
