"""Single operations, each with the arithmetic and the memory traffic that it cannot do without."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import torch
from torch.nn import functional

from jitlap.worker import resources
from jitlap.worker.workload import Stage, Workload

_CHANNELS, _HEADS, _HEAD_WIDTH = 64, 8, 64
_REFERENCE_BYTES = 100  # for each element: the inputs of every op, in fp32 and in fp64


def ops(
    op: Literal["all", "add", "relu", "gelu", "sum", "row_sum", "max", "softmax", "conv", "attention"] = "all",
    side: int = 2048,
) -> Workload:
    """Elementwise ops, reductions, softmax, convolution and attention, as stages or one by one."""
    resources.need_room(_REFERENCE_BYTES * side**2, "the reference of these ops")
    if op != "all":
        return Workload({"main": _stage(op, side)})
    return Workload({name: _stage(name, side) for name in _OPS})


class _Op(torch.nn.Module):
    def __init__(self, function: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self._function = function

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self._function(*inputs)


def _stage(name: str, side: int) -> Stage:
    torch.manual_seed(0)  # so that an op has the same inputs alone as among the others
    function, inputs, flops = _OPS[name](side)
    output = function(*(tensor.to("meta") for tensor in inputs))
    return Stage(_Op(function), inputs, flops=flops, traffic=sum(4 * tensor.numel() for tensor in (*inputs, output)))


_Parts = tuple[Callable[..., torch.Tensor], tuple[torch.Tensor, ...], float]


def _on_matrices(function: Callable[..., torch.Tensor], count: int = 1, flops: int = 1) -> Callable[[int], _Parts]:
    return lambda side: (function, tuple(torch.randn(side, side) for _ in range(count)), flops * side**2)


def _sum(side: int) -> _Parts:
    """The total is set, since one that fell near zero by chance would make any error look large."""
    values = torch.randn(side, side)
    return torch.sum, (values - values.mean() + 2 / side,), side**2


def _conv(side: int) -> _Parts:
    pixels = max(side // 32, 1)
    image, kernel = torch.randn(1, _CHANNELS, pixels, pixels), torch.randn(_CHANNELS, _CHANNELS, 3, 3) / 24
    return lambda *given: functional.conv2d(*given, padding=1), (image, kernel), 2 * kernel.numel() * pixels**2


def _attention(side: int) -> _Parts:
    tokens = max(side // 4, 1)
    inputs = tuple(torch.randn(1, _HEADS, tokens, _HEAD_WIDTH) for _ in range(3))
    return functional.scaled_dot_product_attention, inputs, 4 * _HEADS * _HEAD_WIDTH * tokens**2


_OPS = {
    "add": _on_matrices(torch.add, count=2),
    "relu": _on_matrices(torch.relu),
    "gelu": _on_matrices(functional.gelu),
    "sum": _sum,
    "row_sum": _on_matrices(lambda values: values.sum(1)),
    "max": _on_matrices(lambda values: values.amax((0, 1))),
    "softmax": _on_matrices(lambda values: values.softmax(1), flops=5),
    "conv": _conv,
    "attention": _attention,
}
