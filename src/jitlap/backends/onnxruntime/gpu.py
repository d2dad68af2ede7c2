"""The GPU under ONNX Runtime, which would move to its CPU provider whatever another one cannot do."""

import itertools
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime as ort

from jitlap.backends.common import gpu_drivers
from jitlap.worker.arrays import BFLOAT16, Array
from jitlap.worker.backend import Setup, as_flag, as_number
from jitlap.worker.errors import Failed, Unavailable, Unsupported, suggest
from jitlap.worker.precisions import BF16, F32

ASSIGNMENTS = "session.record_ep_graph_assignment_info"
PROVIDER = "provider"

_CPU = "CPUExecutionProvider"
_CUDA, _TENSORRT = "CUDAExecutionProvider", "TensorrtExecutionProvider"
_PROVIDERS = {"cuda": (_CUDA, _TENSORRT), "rocm": ("MIGraphXExecutionProvider", "ROCMExecutionProvider")}
_GPU_BUILDS = {"cuda": ("onnxruntime-gpu[cuda,cudnn]", 13), "rocm": ("AMD's onnxruntime-migraphx", None)}
_AMD = 0x1002


class GpuProvider:
    def __init__(self, setup: Setup, tf32: bool) -> None:
        self._setup, index = setup, setup.indices.start
        wanted = str(setup.options.get(PROVIDER, "")).lower()
        names = [name for name in _PROVIDERS[setup.kind] if name.lower().startswith(wanted)]
        if not names:
            known = [name.removesuffix("ExecutionProvider").lower() for name in _PROVIDERS[setup.kind]]
            raise Failed(f"opt.provider is {wanted!r}, which {setup.kind} lacks. {suggest(wanted, known)}")
        if (name := next((name for name in names if name in ort.get_available_providers()), None)) is None:
            advice = gpu_drivers.how_to_install(*_GPU_BUILDS[setup.kind])
            raise Unavailable(f"this ONNX Runtime has no {names[0]}. {advice}")
        if setup.kind == "cuda" and hasattr(ort, "preload_dlls"):
            ort.preload_dlls()  # finds the libraries that pip installed
        self.described = gpu_drivers.find(setup, "ONNX Runtime").device
        own: dict[str, Any] = {"device_id": index}
        cuda = own | {"use_tf32": int(tf32)}
        defaults = {
            _CUDA: cuda,
            _TENSORRT: own | ({} if setup.types.arithmetic == F32 else {f"trt_{setup.precision}_enable": True}),
        }
        given = {key.partition(".")[2]: value for key, value in setup.options.items() if key.startswith(f"{PROVIDER}.")}
        self.provider = name, defaults.get(name, own) | {key: as_number(value) for key, value in given.items()}
        self.providers = [self.provider, (_CUDA, cuda)] if name == _TENSORRT else [self.provider]
        self._replays = any(
            key.endswith(("cuda_graph", "cuda_graph_enable")) and as_flag(key, on) for key, on in given.items()
        )
        # The older provider for AMD calls its memory cuda.
        self.place: tuple[Any, ...] = ("gpu", index, _AMD) if name.startswith("MIGraphX") else ("cuda", index)

    def check(self, session: Any, warnings: list[str]) -> None:
        name = self.provider[0]
        if name not in session.get_providers():
            raise Unavailable(f"ONNX Runtime could not start its {name}. Install the libraries that its log names")
        if not hasattr(session, "get_provider_graph_assignment_info"):
            warnings.append("this ONNX Runtime does not tell which ops it leaves on the CPU")
            return
        parts = session.get_provider_graph_assignment_info()
        left = Counter(node.op_type for part in parts if part.ep_name == _CPU for node in part.get_nodes())
        kinds = ", ".join(kind for kind, _ in left.most_common(5))
        if left and all(part.ep_name == _CPU for part in parts):
            raise Unsupported(f"ONNX Runtime would run this whole model on the CPU, not on {self._setup.kind}: {kinds}")
        if left:
            warnings.append(f"ONNX Runtime leaves {left.total()} of the ops on the CPU: {kinds}")

    @property
    def autotunes(self) -> bool:
        """cuDNN's convolutions are chosen by timing them, unless the provider is told otherwise."""
        name, options = self.provider
        return name != _CUDA or str(options.get("cudnn_conv_algo_search", "EXHAUSTIVE")).upper() == "EXHAUSTIVE"

    @property
    def has_profiler(self) -> bool:
        """Only a build with --enable_cuda_profiling has one, and it then links to CUPTI. The wheels do not."""
        return self._setup.kind != "cuda" or bool(gpu_drivers.loaded("libcupti.so"))

    def runner(self, session: Any, has_state: bool) -> Callable[..., Any]:
        """Like `session.run`, but the outputs stay on the GPU. State goes to two sets of them in turn."""
        if self._replays and has_state:
            raise Unsupported("ONNX Runtime's CUDA graph has fixed buffers, so it cannot feed a model its own outputs")
        device = ort.OrtDevice.make(*self.place)._get_c_device()
        turns = itertools.cycle([_Binding(session, device, self._replays) for _ in range(1 + has_state)])
        return lambda outputs, inputs: next(turns).run(outputs, inputs)

    def upload(self, array: Array) -> Any:
        if array.dtype != BFLOAT16:
            return ort.OrtValue.ortvalue_from_numpy(array, *self.place)
        tensor = ort.OrtValue.ortvalue_from_shape_and_type(list(array.shape), BF16.onnx, *self.place)
        tensor.update_inplace(array.view(np.uint16))
        return tensor

    def to_host(self, tensor: Any) -> Any:
        """For bf16, which `numpy()` cannot give."""
        copy = ort.OrtValue.ortvalue_from_shape_and_type(tensor.shape(), BF16.onnx)
        copy.update_inplace(tensor)
        return copy


class _Binding:
    """Binding a tensor takes a few microseconds, so each is bound only when it is another one than before.

    An input that only the CPU's ops read is copied there as it is bound, so it is bound for every call.
    """

    def __init__(self, session: Any, device: Any, is_fixed: bool) -> None:
        self._session, self._binding, self._device, self._is_fixed = session, session.io_binding(), device, is_fixed
        self._bound: dict[str, Any] = {}
        self._firsts: dict[str, Any] = {}  # whose addresses a CUDA graph has recorded
        self._outputs: list[Any] = []
        places = zip(session.get_inputs(), session.get_input_memory_infos(), strict=True)
        self._copied = [value.name for value, place in places if place.name == "Cpu" or "Pinned" in place.name]

    def run(self, outputs: list[str], inputs: dict[str, Any]) -> list[Any]:
        if inputs != self._bound:  # by identity
            self._bind(inputs)
        for name in self._copied:
            self._binding.bind_ortvalue_input(name, inputs[name])
        for name in () if self._outputs else outputs:
            self._binding._iobinding.bind_output(name, self._device)  # the public method cannot name AMD's memory
        self._session.run_with_iobinding(self._binding)
        self._binding.synchronize_outputs()
        self._outputs = self._outputs or self._binding.get_outputs()
        return self._outputs

    def _bind(self, inputs: dict[str, Any]) -> None:
        for name, value in inputs.items():
            if self._is_fixed and name in self._firsts:
                self._firsts[name].update_inplace(value)
            elif self._bound.get(name) is not value:
                self._binding.bind_ortvalue_input(name, value)
        self._bound, self._firsts = inputs, self._firsts or (inputs if self._is_fixed else {})
