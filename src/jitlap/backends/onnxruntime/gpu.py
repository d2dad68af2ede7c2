"""The GPU under ONNX Runtime, which would move to its CPU provider whatever another one cannot do."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime as ort

from jitlap.backends.common import gpu_drivers
from jitlap.worker.arrays import BFLOAT16, Array
from jitlap.worker.backend import Setup
from jitlap.worker.errors import Unavailable, Unsupported
from jitlap.worker.precisions import BF16

ASSIGNMENTS = "session.record_ep_graph_assignment_info"

_CPU = "CPUExecutionProvider"
_PROVIDERS = {"cuda": ("CUDAExecutionProvider",), "rocm": ("MIGraphXExecutionProvider", "ROCMExecutionProvider")}
_PACKAGES = {"cuda": "onnxruntime-gpu", "rocm": "AMD's onnxruntime-migraphx"}
_AMD = 0x1002


class GpuProvider:
    def __init__(self, setup: Setup, tf32: bool) -> None:
        self._setup, index = setup, setup.indices.start
        name = next((name for name in _PROVIDERS[setup.kind] if name in ort.get_available_providers()), None)
        if name is None:
            raise Unavailable(
                f"this ONNX Runtime has no provider for {setup.kind}. "
                f"Install {_PACKAGES[setup.kind]} in its place, or set python to an environment that has it"
            )
        if setup.kind == "cuda" and hasattr(ort, "preload_dlls"):
            ort.preload_dlls()  # finds the libraries that pip installed
        self.described = gpu_drivers.find(setup, "ONNX Runtime").device
        self.provider = name, {"device_id": index} | ({"use_tf32": int(tf32)} if setup.kind == "cuda" else {})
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

    def runner(self, session: Any) -> Callable[..., Any]:
        """Like `session.run`, but the outputs stay on the GPU. A new binding keeps them from overwriting the last."""
        device = ort.OrtDevice.make(*self.place)._get_c_device()

        def run(outputs: list[str], inputs: dict[str, Any]) -> Any:
            binding = session.io_binding()
            for name, value in inputs.items():
                binding.bind_ortvalue_input(name, value)
            for name in outputs:
                binding._iobinding.bind_output(name, device)  # the public method cannot name AMD's memory
            session.run_with_iobinding(binding)
            binding.synchronize_outputs()
            return binding.get_outputs()

        return run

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
