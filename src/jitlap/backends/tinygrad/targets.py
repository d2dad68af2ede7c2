"""Has tinygrad render kernels for a GPU that is not there, on its NULL device."""

import importlib
import re
import sys
from typing import Any
from unittest import mock

from jitlap.worker.errors import Unsupported

_FAMILIES = {"rdna3": "gfx1100", "rdna4": "gfx1201", "cdna3": "gfx942", "cdna4": "gfx950", "metal": "apple9"}
_RENDERERS = {r"sm_([5-9]|1\d)\d": "CUDA", r"gfx(9|1\d)[0-9a-f]{2}": "HIP", r"apple1?\d": "METAL"}
_COMPILERS = {
    "tinygrad.runtime.support.compiler_cuda": ("NVRTCCompiler", "NVCCCompiler"),
    "tinygrad.runtime.support.compiler_amd": ("HIPCompiler", "HIPCCCompiler"),
    "tinygrad.runtime.ops_metal": ("MetalCompiler",),
}


def variables(target: str, warnings: list[str]) -> dict[str, Any]:
    chip = _FAMILIES.get(target, target)
    if not (renderer := next((name for form, name in _RENDERERS.items() if re.fullmatch(form, chip)), None)):
        raise Unsupported(
            f"tinygrad has no target {target}. It takes those like sm_80 (CUDA), gfx1100 or rdna3 (HIP), and metal"
        )
    # Its pool of processes would start the real compilers.
    chosen: dict[str, Any] = {"DEV": f"NULL:{renderer}:{chip.replace('apple', 'Apple')}", "PARALLEL": 0}
    if renderer == "HIP" and not re.fullmatch(r"gfx1[12]\d\d|gfx942|gfx950", chip):
        warnings.append(f"tinygrad has no tensor cores for {chip} and would use those of rdna3, so they are off")
        chosen["TC"] = 0
    return chosen


def stop_at_source(device: Any) -> None:
    """A renderer starts its maker's compiler, which is not here. It gets the one that passes the source through."""
    passing = importlib.import_module("tinygrad.device").Compiler
    stand_ins = {
        module: mock.Mock(**{name: lambda *_, **__: passing() for name in names})
        for module, names in _COMPILERS.items()
    }
    with mock.patch.dict(sys.modules, stand_ins):
        _ = device.renderer


def constants_on_host(onnx: Any) -> Any:
    """In 0.14, a scalar has no device, and reading it would start the CPU's, which needs clang."""
    read = onnx._to_python_const
    return mock.patch.object(
        onnx, "_to_python_const", lambda tensor: read(tensor if tensor.device else tensor.clone("PYTHON"))
    )
