"""Puts a bundle's quantised modules in the places of a workload's float ones."""

import functools
import importlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from jitlap.backends.pytorch import exported, torch_model
from jitlap.worker.bundle import Bundle
from jitlap.worker.precisions import PRECISIONS, Scheme
from jitlap.worker.workload import Stage, Workload

_PROGRAMS = "int8"
_CONVOLUTIONS = (torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.Conv3d)


def rebuild(bundle: Bundle) -> Workload:
    """Without its weights' values."""
    importlib.import_module("torch.ao.quantization.fx._decomposed")  # which registers the ops
    scheme = PRECISIONS[str(bundle.recipe.quantise)].scheme
    assert scheme is not None
    if scheme.has_activations:
        programs = {spec.name: exported.read(program_path(bundle, spec.name)) for spec in bundle.stages}
        return Workload({spec.name: as_stage(programs[spec.name], spec.inputs, spec.outputs) for spec in bundle.stages})
    workload = torch_model.build(bundle.recipe)
    for layer in weighted_layers(workload):
        hold_integers(layer, scheme)
    return workload


def program_path(bundle: Bundle, stage: str) -> Path:
    return bundle.folder / _PROGRAMS / f"{stage}.pt2"


class _Named(torch.nn.Module):
    def __init__(self, program: torch.nn.Module, outputs: list[str]) -> None:
        super().__init__()
        self.program, self._outputs = program, list(outputs)

    def forward(self, **inputs: torch.Tensor) -> dict[str, torch.Tensor]:
        return dict(zip(self._outputs, self.program(*inputs.values()), strict=True))


def as_stage(program: Any, inputs: list[str], outputs: list[str], like: Stage | None = None) -> Stage:
    """An exported program of flat tensors, with the names that its module had for them."""
    examples = torch.utils._pytree.tree_leaves(program.example_inputs)
    module, named = _Named(exported.Flat(program, examples), outputs), dict(zip(inputs, examples, strict=True))
    return replace(like, module=module, inputs=named, calibration=()) if like else Stage(module, named)


def weighted_layers(workload: Workload) -> Iterator[Any]:
    """Those whose weights w8 and w4 quantise."""
    for layer in dict.fromkeys(layer for stage in workload.stages.values() for layer in stage.module.modules()):
        is_known = isinstance(layer, (torch.nn.Linear, *_CONVOLUTIONS)) or _is_transposed(layer)
        if is_known and type(layer._parameters.get("weight")) is torch.nn.Parameter:
            yield layer


def _is_transposed(layer: Any) -> bool:
    """GPT-2's linear layers keep their weights so."""
    kinds = type(layer).__mro__  # a call of mro() would break Dynamo's graph
    return any(kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers.") for kind in kinds)


def by_channel(layer: Any) -> torch.Tensor:
    """Its weight, with a row for each output channel."""
    return layer.weight.T if _is_transposed(layer) else layer.weight.flatten(1)


def from_channels(layer: Any, rows: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    return rows.T if _is_transposed(layer) else rows if len(shape) == 2 else rows.reshape(shape)


def fitted(scheme: Scheme, width: int) -> Scheme:
    """A layer whose channels do not divide into groups gets 8 bits."""
    return Scheme(8) if scheme.group and width % scheme.group else scheme


def hold_integers(layer: Any, scheme: Scheme) -> None:
    """From now on, its weight is computed from the buffers `integers` and `scales`, which are still empty."""
    channels, width = by_channel(layer).shape
    layer.scheme, layer.float_shape = fitted(scheme, width), layer.weight.shape
    del layer.weight
    layer.register_buffer("integers", torch.empty(channels, width, dtype=torch.int8))
    layer.register_buffer(
        "scales", torch.empty((channels, width // group) if (group := layer.scheme.group) else channels)
    )
    layer.__class__ = _holding_integers(layer.__class__)


def _rows(layer: Any) -> torch.Tensor:
    ops, half = torch.ops.quantized_decomposed, 1 << layer.scheme.weight_bits - 1
    if group := layer.scheme.group:
        return ops.dequantize_per_channel_group(
            layer.integers, layer.scales, None, -half, half - 1, torch.int8, group, torch.float32
        )
    return ops.dequantize_per_channel(layer.integers, layer.scales, None, 0, -half, half - 1, torch.int8)


@functools.cache
def _holding_integers(kind: type) -> type:
    members: dict[str, Any] = {"weight": property(lambda self: from_channels(self, _rows(self), self.float_shape))}
    if kind.__name__ == "Conv1D":
        members["forward"] = lambda self, x: functional.linear(x, _rows(self), self.bias)
    return type(kind.__name__, (kind,), members)
