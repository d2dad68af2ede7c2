"""ONNX Runtime."""

import ctypes
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from onnxruntime.capi import onnxruntime_pybind11_state as native

from jitlap.backends.common import onnx_file
from jitlap.backends.common.device_time import DeviceTimes
from jitlap.backends.onnxruntime import capture
from jitlap.backends.onnxruntime.gpu import ASSIGNMENTS, PROVIDER, GpuProvider
from jitlap.worker.arrays import BFLOAT16, Array
from jitlap.worker.backend import Backend, as_flag, as_number
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.devices import Device
from jitlap.worker.errors import Failed, Unsupported, suggest
from jitlap.worker.kernels import Call, Event, Launch
from jitlap.worker.precisions import BF16, F16


class OnnxRuntime(Backend):
    """ONNX Runtime's provider for the device, all graph optimisations on."""

    graph = "onnx"
    package = "onnxruntime"
    oldest = "1.23"
    generates_code = False
    forks = True
    devices = ("cpu", "cuda", "rocm")
    sets_threads = True
    aliases = ("onnx", "ort")
    default_for = "onnx"
    distributions = {"onnxruntime": "onnxruntime"}
    cuda_build = "onnxruntime-gpu[cuda,cudnn]"
    needs = ("onnx",)
    fixed_variables = {"ORT_DISABLE_TELEMETRY": "1"}
    passes = {
        "optimization.disable_specified_optimizers": """
        EliminateIdentity EliminateSlice UnsqueezeElimination EliminateDropout ExpandElimination CastElimination
        CastChainElimination PreShapeNodeElimination NoopElimination DivMulFusion FuseReluClip GemmSumFusion
        GemmTransposeFusion NotWhereFusion ConvAddFusion ConvMulFusion ConvBNFusion Pad_Fusion MatMul_BatchNormalization
        ClipQuantRewrite ReluQuantRewrite DoubleQDQPairsRemover ConstantSharing CommonSubexpressionElimination
        ConstantFolding MatMulAddFusion ReshapeFusion GeluFusionL1 LayerNormFusionL1 QDQPropagationTransformer
        TransposeOptimizer QDQS8ToU8Transformer QDQSelectorActionTransformer GemmActivationFusion
        MatMulIntegerToFloatFusion DynamicQuantizeMatMulFusion ConvActivationFusion GeluFusionL2 LayerNormFusionL2
        SimplifiedLayerNormFusion AttentionFusion EmbedLayerNormFusion GatherSliceToSplitFusion GatherToSliceFusion
        MatmulTransposeFusion BiasGeluFusion SkipLayerNormFusion FastGeluFusion QuickGeluFusion MatMulScaleFusion
        MatMulActivationFusion QDQFinalCleanupTransformer NchwcTransformer NhwcTransformer ConvAddActivationFusion"""
    }
    switches = {"graph optimisations": ("graph_optimization_level", "ORT_DISABLE_ALL")}
    reproducer = "reproducer.txt"

    def start(self) -> None:
        self.options = {
            "graph_optimization_level": "ORT_ENABLE_ALL",
            "intra_op_num_threads": self.setup.threads,
            "inter_op_num_threads": 1,
            **self.options,
        }
        tf32 = self.settle_tf32(self.setup.kind == "cuda")
        self._gpu, self._times = None if self.setup.kind == "cpu" else GpuProvider(self.setup, tf32), DeviceTimes()
        self._configured()  # refuses unknown options before a model is built
        self._sessions: dict[Path, Any] = {}
        self._runs: dict[str, Callable[..., Any]] = {}
        if self.setup.types.arithmetic == F16 and not self._gpu:
            self.warnings.append("ONNX Runtime computes in fp32 wherever its CPU provider has no fp16 kernel")

    def load(self, bundle: Bundle) -> None:
        super().load(bundle)
        self.keep_float_activations("session.qdq_matmulnbits_accuracy_level", (1, 0))
        if bundle.quantised:  # It cuts a channel into blocks of 32. Those of its own quantiser, 128, run faster.
            self.options.setdefault("session.qdq_matmulnbits_block_size", 128)
        self._session_options = self._configured()

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        if (path := self.graph_path(stage)) not in self._sessions:
            self._sessions[path] = self._session(stage, self._session_options)
        session, runs, key = self._sessions[path], self._runs, stage.name
        names = [value.name for value in session.get_inputs()]
        outputs = [value.name for value in session.get_outputs()]
        runs[key] = self._run(session, stage)
        return lambda *inputs: runs[key](outputs, dict(zip(names, inputs, strict=True)))

    def launches(self, stage: StageSpec, call: Call) -> Sequence[Launch]:
        with tempfile.TemporaryDirectory() as folder:
            options, path = self._configured(), Path(folder, "optimised.onnx")
            options.optimized_model_filepath = str(path)
            options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "optimised.bin")
            (run,) = capture.runs(self._traced(stage, call, 1, options))
            return capture.launches(self.graph_path(stage), path, run)

    def tally(self, stage: StageSpec, call: Call) -> tuple[int, int]:
        (run,) = capture.runs(self._traced(stage, call, 1, self._configured()))
        return len(run), 0

    def profile(self, stage: StageSpec, call: Call, count: int) -> list[Event]:
        if self._gpu and not self._gpu.has_profiler:
            raise Unsupported("this ONNX Runtime cannot time its GPU kernels. Build it with --enable_cuda_profiling")
        trace = self._traced(stage, call, count + 1, self._configured())
        if self._gpu:
            return capture.gpu_events(trace)
        return [event for run in capture.runs(trace)[1:] for event in capture.events(run)]

    def autotunes(self) -> bool:
        return bool(self._gpu and self._gpu.autotunes)

    def describe_device(self) -> Device | None:
        return self._gpu.described if self._gpu else None

    def device_seconds(self, stage: StageSpec, call: Call) -> float | None:
        return self._times.next(stage, lambda count: [event.seconds for event in self.profile(stage, call, count)])

    def imported(self, stage: StageSpec, call: Call) -> tuple[str, Sequence[Launch]]:
        return onnx_file.imported(self.graph_path(stage))

    def graph_path(self, stage: StageSpec) -> Path:
        return self.bundle.dynamic_path(self.graph, stage)

    def _configured(self) -> Any:
        options = ort.SessionOptions()
        for name, value in self.native_options.items():
            if name.partition(".")[0] != PROVIDER:
                _apply(options, name, value)
            elif not self._gpu:
                raise Failed(f"opt.{name} is for a GPU's provider. Set device to cuda or rocm")
        if self._gpu:
            options.add_session_config_entry(ASSIGNMENTS, "1")
        return options

    def _session(self, stage: StageSpec, options: Any) -> Any:
        providers = self._gpu.providers if self._gpu else ["CPUExecutionProvider"]
        try:
            session = ort.InferenceSession(self.graph_path(stage), options, providers)
        except native.NotImplemented as error:
            raise Unsupported(f"ONNX Runtime lacks a kernel at {self.setup.precision}: {error}") from error
        session.disable_fallback()
        if self._gpu:
            self._gpu.check(session, self.warnings)
        return session

    def _run(self, session: Any, stage: StageSpec) -> Any:
        """On the CPU, run() reads NumPy arrays in place and is the fastest call. It cannot pass bf16."""
        if self._gpu:
            return self._gpu.runner(session, bool(stage.state))
        if self.setup.types.activations == BF16:
            return session.run_with_ort_values
        if not any("bfloat16" in value.type for value in session.get_outputs()):
            return session.run
        return lambda names, feed: session.run_with_ort_values(names, {key: _as_value(feed[key]) for key in feed})

    def _traced(self, stage: StageSpec, call: Call, count: int, options: Any) -> Path:
        """A session profiles from its start until it is told to stop for good, so this takes one of its own."""
        options.enable_profiling, options.profile_file_prefix = True, str(self.setup.scratch / "trace")
        session, timed = self._session(stage, options), self._runs[stage.name]
        self._runs[stage.name] = self._run(session, stage)
        try:
            call(count)
        finally:
            self._runs[stage.name] = timed
        return Path(session.end_profiling())

    def upload(self, array: Array) -> Any:
        if self._gpu:
            return self._gpu.upload(array)
        if array.dtype == BFLOAT16:
            return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(np.uint16), BF16.onnx)
        return _as_value(array) if self.setup.types.activations == BF16 else array

    def download(self, tensor: Any) -> Array:
        if not isinstance(tensor, ort.OrtValue):
            return np.asarray(tensor)
        if tensor.element_type() != BF16.onnx:
            return np.asarray(tensor.numpy())
        tensor = self._gpu.to_host(tensor) if self._gpu else tensor
        words = ctypes.string_at(tensor.data_ptr(), tensor.tensor_size_in_bytes())
        return np.frombuffer(words, BFLOAT16).reshape(tensor.shape())


def _as_value(tensor: Any) -> Any:
    return tensor if isinstance(tensor, ort.OrtValue) else ort.OrtValue.ortvalue_from_numpy(tensor)


def _apply(options: Any, name: str, value: Any) -> None:
    """Sets an attribute of SessionOptions or, for a dotted name, a session config entry."""
    if "." in name:
        options.add_session_config_entry(name, as_number(value))
        return
    known = [key for key, member in vars(type(options)).items() if isinstance(member, property)]
    if name not in known:
        raise Failed(f"unknown option opt.{name}. {suggest(name, known)}")
    current = getattr(options, name)
    if members := getattr(current, "__members__", None):
        by_text = {**{str(int(member)): member for member in members.values()}, **members}
        if str(value) not in by_text:
            raise Failed(f"opt.{name} cannot be {value!r}. {suggest(str(value), members)}")
        value = by_text[str(value)]
    setattr(options, name, as_flag(name, value) if isinstance(current, bool) else value)
