"""ONNX Runtime."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime as ort
from onnxruntime.capi import onnxruntime_pybind11_state as native

from jitlap.worker.arrays import BFLOAT16, Array
from jitlap.worker.backend import Backend, as_flag
from jitlap.worker.bundle import StageSpec
from jitlap.worker.errors import Failed, Unsupported, suggest

_ONNX_BFLOAT16 = 16  # TensorProto.BFLOAT16; the worker does not have the onnx package


class OnnxRuntime(Backend):
    """ONNX Runtime's CPU provider, all graph optimisations on."""

    graph = "onnx"
    package = "onnxruntime"
    sets_threads = True

    def start(self) -> None:
        self.options = {
            "graph_optimization_level": "ORT_ENABLE_ALL",
            "intra_op_num_threads": self.setup.threads,
            "inter_op_num_threads": 1,
            **self.options,
        }
        self._session_options = ort.SessionOptions()
        for name, value in self.options.items():
            _apply(self._session_options, name, value)
        if self.setup.precision == "fp16":
            self.warnings.append("ONNX Runtime computes in fp32 wherever its CPU provider has no fp16 kernel")

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        try:
            session = ort.InferenceSession(self.graph_path(stage), self._session_options, ["CPUExecutionProvider"])
        except native.NotImplemented as error:
            raise Unsupported(f"ONNX Runtime lacks a kernel at {self.setup.precision}: {error}") from error
        session.disable_fallback()
        names = [value.name for value in session.get_inputs()]
        outputs = [value.name for value in session.get_outputs()]
        # On the CPU, run() reads NumPy arrays in place and is the fastest call. It cannot pass bf16.
        run = session.run_with_ort_values if self.setup.precision == "bf16" else session.run
        return lambda *inputs: run(outputs, dict(zip(names, inputs, strict=True)))

    def upload(self, array: Array) -> Any:
        if array.dtype == BFLOAT16:
            return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(np.uint16), _ONNX_BFLOAT16)
        return ort.OrtValue.ortvalue_from_numpy(array) if self.setup.precision == "bf16" else array

    def download(self, tensor: Any) -> Array:
        if not isinstance(tensor, ort.OrtValue):
            return np.asarray(tensor)
        if tensor.element_type() != _ONNX_BFLOAT16:
            return np.asarray(tensor.numpy())
        words = ctypes.string_at(tensor.data_ptr(), tensor.tensor_size_in_bytes())
        return np.frombuffer(words, BFLOAT16).reshape(tensor.shape())


def _apply(options: Any, name: str, value: Any) -> None:
    """Sets an attribute of SessionOptions or, for a dotted name, a session config entry."""
    if "." in name:
        options.add_session_config_entry(name, str(int(value) if isinstance(value, bool) else value))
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
