"""PyTorch's quantising ops in plain arithmetic, which holds in any floating-point type."""

from collections.abc import Callable
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed  # registers them

_OPS = torch.ops.quantized_decomposed
QUANTISE, DEQUANTISE = _OPS.quantize_per_tensor.default, _OPS.dequantize_per_tensor.default
BY_CHANNEL, BY_GROUP = _OPS.dequantize_per_channel.default, _OPS.dequantize_per_channel_group.default


def _quantise(values: Any, scale: Any, zero: Any, least: int, most: int, dtype: torch.dtype) -> Any:
    return torch.clamp(torch.round(values / scale) + zero, least, most).to(dtype)


def _dequantise(integers: Any, scale: Any, zero: Any, *_: Any, out_dtype: torch.dtype | None = None) -> Any:
    return (integers.to(out_dtype or torch.float32) - zero) * scale


def _by_channel(integers: Any, scales: Any, zeros: Any, axis: int, *_: Any, out_dtype: Any = None) -> Any:
    shape = [-1 if own == axis % integers.ndim else 1 for own in range(integers.ndim)]
    scales = scales.reshape(shape).to(out_dtype or torch.float32)
    return _dequantise(integers, scales, 0 if zeros is None else zeros.reshape(shape), out_dtype=out_dtype)


def _by_group(integers: Any, scales: Any, zeros: Any, _: int, __: int, ___: Any, size: int, dtype: Any) -> Any:
    zeros = 0 if zeros is None else zeros.reshape(-1, 1)
    return _dequantise(integers.reshape(-1, size), scales.reshape(-1, 1), zeros, out_dtype=dtype).reshape(
        integers.shape
    )


PLAIN: dict[Any, Callable[..., Any]] = {
    QUANTISE: _quantise,
    DEQUANTISE: _dequantise,
    _OPS.quantize_per_tensor.tensor: _quantise,
    _OPS.dequantize_per_tensor.tensor: _dequantise,
    BY_CHANNEL: _by_channel,
    BY_GROUP: _by_group,
}
