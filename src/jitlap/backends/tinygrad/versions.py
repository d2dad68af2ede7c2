"""What differs among tinygrad's versions. A checkout has no version, so each is told by the names that it has."""

import importlib
import importlib.util
from types import FrameType
from typing import Any
from unittest import mock

from jitlap.worker.sampling import module_of, stack

THREAD_COUNTS = ("NUM_CPU_THREADS", "CPU_COUNT")  # the second is from before 0.14

_PHASES = {
    "the C compiler": ("tinygrad.runtime.support.compiler", "subprocess"),
    "waiting for its compiling processes": ("multiprocessing",),
    "code generation": ("tinygrad.codegen", "tinygrad.renderer"),
    "scheduling": ("tinygrad.schedule", "tinygrad.engine.schedule", "tinygrad.callify", "tinygrad.engine.memory"),
    "starting the device and loading kernels": ("tinygrad.runtime.ops_",),
}


def phase_of(frame: FrameType) -> str:
    """By the innermost module that belongs to one. Empty while the kernels run."""
    modules = list(map(module_of, stack(frame)))
    phases = (phase for module in modules for phase, prefixes in _PHASES.items() if module.startswith(prefixes))
    is_realizing = any(module.startswith("tinygrad.engine.realize") for module in modules)
    return next(phases, "" if is_realizing else "building the graph")


def onnx_module() -> Any:
    """It was in `frontend` before 0.12."""
    has_moved = importlib.util.find_spec("tinygrad.nn.onnx") is not None
    return importlib.import_module("tinygrad.nn.onnx" if has_moved else "tinygrad.frontend.onnx")


def has_exec_items() -> bool:
    """Before 0.13."""
    return hasattr(importlib.import_module("tinygrad.engine.realize"), "CompiledRunner")


def chip_of(device: Any) -> str:
    """Renderers have a target from 0.13."""
    return str(device.renderer.target.arch if hasattr(device.renderer, "target") else getattr(device, "arch", ""))


def default_float(tiny: Any, dtype: Any) -> Any:
    """It is a context variable from 0.14."""
    if hasattr(tiny.helpers, "DEFAULT_FLOAT"):
        return tiny.Context(DEFAULT_FLOAT=dtype)
    return mock.patch.object(tiny.dtypes, "default_float", dtype)


def mend_gather(runner: Any) -> None:
    """From 0.13, Gather has a path for constant indices, which fails on more than one dimension, as in BERT."""
    if hasattr(runner, "const_names"):
        runner.const_names -= {name for name, value in runner.graph_values.items() if getattr(value, "ndim", 0) > 1}


def reading_bf16_scalars(tiny: Any) -> Any:
    """The ONNX parser reads each scalar with item(), which fails on bf16."""
    item = tiny.Tensor.item
    return mock.patch.object(
        tiny.Tensor, "item", lambda scalar: item(scalar.float() if scalar.dtype == tiny.dtypes.bfloat16 else scalar)
    )


def training(tiny: Any) -> Any:
    """It is a context variable from 0.14."""
    return tiny.Context(TRAINING=1) if hasattr(tiny.helpers, "TRAINING") else tiny.Tensor.train()


def is_parameter(tensor: Any) -> bool:
    """As an optimiser takes it. Before `is_param`, a buffer had a `requires_grad` of False."""
    return bool(tensor.is_param if hasattr(tensor, "is_param") else tensor.requires_grad is not False)
