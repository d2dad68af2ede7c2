"""tinygrad's options, which it would ignore in silence where they do not apply."""

import os
from pathlib import Path
from typing import Any

from jitlap.worker.backend import Setup
from jitlap.worker.errors import Failed
from jitlap.worker.precisions import BF16, F16

NO_WINOGRAD = "WINO had no effect, since the model has no 3×3 convolution with stride 1"

_HALVES = {F16: "half", BF16: "__bf16"}


def check_names(names: list[str], package: Path) -> None:
    """tinygrad ignores a variable that it does not know, so look for each name in its source."""
    if not names:
        return
    source = "".join(path.read_text("utf-8") for path in package.rglob("*.py") if "autogen" not in path.parts)
    for name in names:
        if not name.isupper() or (f'"{name}"' not in source and f"'{name}'" not in source):
            raise Failed(f"tinygrad does not read opt.{name}. Its options are its variables, such as opt.BEAM=2")


def is_on(name: str) -> bool:
    return os.environ.get(name, "0") != "0"


def idle(setup: Setup, renderer: Any) -> list[str]:
    """Warnings. That of Winograd stands until a convolution takes it back."""
    warnings = [NO_WINOGRAD] if is_on("WINO") else []
    if is_on("JITBEAM") and os.environ.get("JIT") == "0":
        warnings.append("JITBEAM had no effect, since the JIT is off. Use opt.BEAM")
    if (is_on("BEAM") or is_on("JITBEAM")) and not setup.device:
        warnings.append("BEAM cannot time its candidates without a device, so its choice is arbitrary")
    if (names := [name for name in ("TC", "TC_OPT", "TC_SELECT") if is_on(name)]) and not renderer.tensor_cores:
        warnings.append(f"{' and '.join(names)} had no effect, since tinygrad has no tensor cores on this device")
    kind = _HALVES.get(setup.types.arithmetic) if hasattr(renderer, "supported_dtypes") else None
    if kind and kind not in {dtype.name for dtype in renderer.supported_dtypes()}:
        warnings.append(f"this device lacks {setup.precision}, so tinygrad stores it and computes in fp32")
    return warnings


def allow_winograd(runner: Any, warnings: list[str]) -> None:
    """In 0.13 and 0.14, conv2d takes Winograd only if its stride is the number 1, and ONNX gives one for each axis."""
    convolve = runner.onnx_ops["Conv"]

    def conv(image: Any, weight: Any, *bias: Any, **attributes: Any) -> Any:
        steps = {*attributes.get("strides", ()), *attributes.get("dilations", ())}
        if steps <= {1} and set(weight.shape[2:]) == {3}:
            attributes |= {"strides": 1, "dilations": 1}
            if NO_WINOGRAD in warnings:
                warnings.remove(NO_WINOGRAD)
        return convolve(image, weight, *bias, **attributes)

    runner.onnx_ops = {**runner.onnx_ops, "Conv": conv}
