"""How far each unit of a forward pass is from the kinks of its op, where a gradient jumps."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

MEASURED = re.compile(
    r"(Relu|LeakyRelu|PreluKernel|Elu|Abs|Hard(swish|sigmoid|tanh)|Clamp(Min|Max)?|Maximum|Minimum|Where|MaskedFill"
    r"|MaxPool.DWithIndices)Backward\d"
)
"""The names of autograd's nodes whose kinks are all seen here."""


class Distances(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.seen: list[Tensor] = []

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = function.__name__.partition(".")[0].strip("_").removesuffix("_with_indices"), kwargs or {}
        if name in _KINKS and args and isinstance(args[0], Tensor) and args[0].dtype == torch.float32:
            self.seen += [own.flatten() for own in _KINKS[name](*args, **kwargs)]
        return function(*args, **kwargs)


def _at(*kinks: float) -> Callable[..., list[Tensor]]:
    return lambda values, *_, **__: [values - kink for kink in kinks]


def _at_arguments(values: Tensor, *bounds: Any, **named: Any) -> list[Tensor]:
    given = (bound for bound in (*bounds, *named.values()) if not isinstance(bound, bool | None))
    return [values - bound for bound in given]


def _in_windows(values: Tensor, rank: int, kernel_size: Any, stride: Any, padding: Any, dilation: Any) -> list[Tensor]:
    """The lead of each window's largest value over the next."""
    sizes = (
        torch.as_tensor(size).expand(rank).tolist() for size in (kernel_size, stride or kernel_size, padding, dilation)
    )
    for axis, (size, step, pad, gap) in enumerate(zip(*sizes, strict=True), values.ndim - rank):
        widths = [0, 0] * (values.ndim - 1 - axis) + [pad, pad + step - 1]  # which covers ceil_mode
        values = functional.pad(values, widths, value=torch.finfo(values.dtype).min)
        values = values.unfold(axis, gap * (size - 1) + 1, step)[..., ::gap]
    if (windows := values.flatten(-rank)).shape[-1] < 2:
        return []
    largest = windows.topk(2).values
    return [largest[..., 0] - largest[..., 1]]


def _pool(rank: int) -> Callable[..., list[Tensor]]:
    def leads(
        values: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, *_: Any, **__: Any
    ) -> Any:
        return _in_windows(values, rank, kernel_size, stride, padding, dilation)

    return leads


_KINKS: dict[str, Callable[..., list[Tensor]]] = {
    **dict.fromkeys(("relu", "leaky_relu", "prelu", "elu", "selu", "abs"), _at(0)),
    **dict.fromkeys(("hardswish", "hardsigmoid"), _at(-3, 3)),
    "hardtanh": lambda values, min_val=-1, max_val=1, *_, **__: [values - min_val, values - max_val],
    **dict.fromkeys(("clamp", "clip", "clamp_min", "clamp_max", "maximum", "minimum"), _at_arguments),
    **dict.fromkeys(("gt", "ge", "lt", "le"), _at_arguments),
    **{f"max_pool{rank}d": _pool(rank) for rank in (1, 2, 3)},
    "relu6": _at(0, 6),
}
