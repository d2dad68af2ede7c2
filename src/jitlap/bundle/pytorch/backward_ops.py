"""PyTorch's backward ops, written in forward ones, since exporters lack most of them."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.nn import functional

aten = torch.ops.aten

# ONNX's exporter would take batch norm to be in inference mode, and leave out the total weight of the loss.
_FORWARD = (aten.native_batch_norm.default, aten.nll_loss_forward.default, aten.nll_loss2d_forward.default)
_SEPARABLE = (
    "_adaptive_avg_pool2d",
    "upsample_nearest2d",
    "_upsample_nearest_exact2d",
    "upsample_bilinear2d",
    "upsample_bicubic2d",
)


def decompositions() -> dict[Any, Any]:
    table = {op: own for op, own in decomposition_table.items() if "_backward" in op.name() or op in _FORWARD}
    separable = (getattr(aten, f"{name}_backward").default for name in _SEPARABLE)
    return table | {
        **{op: functools.partial(_separable, op) for op in separable},
        aten.convolution_backward.default: _convolution,
        aten.avg_pool2d_backward.default: _average_pool,
        aten.max_pool2d_with_indices_backward.default: functools.partial(_max_pool, 2),
        aten.max_pool3d_with_indices_backward.default: functools.partial(_max_pool, 3),
        aten.embedding_dense_backward.default: _embedding,
        aten.split.Tensor: _split,
        aten.split_with_sizes.default: _split,
    }


def _split(tensor: Any, sizes: int | list[int], axis: int = 0) -> Any:
    """ONNX's exporter would make a sequence of it, which some compilers lack."""
    length = tensor.shape[axis]
    starts = range(0, length or 1, sizes or 1) if isinstance(sizes, int) else itertools.accumulate([0, *sizes[:-1]])
    return [tensor.narrow(axis, start, end - start) for start, end in itertools.pairwise([*starts, length])]


def _convolution(gradient: Any, image: Any, kernel: Any, _: Any, *rest: Any) -> Any:
    rank = image.ndim - 2
    stride, padding, dilation = (list(sizes) * (rank // len(sizes)) for sizes in rest[:3])
    is_transposed, _, groups, wanted = rest[3:]
    ones, zeros, axes = [1] * rank, [0] * rank, list(range(2, image.ndim))
    spans = [gap * (size - 1) for gap, size in zip(dilation, kernel.shape[2:], strict=True)]

    def of_image() -> Any:
        if is_transposed:
            return _cropped(
                aten.convolution(gradient, kernel, None, stride, padding, dilation, False, zeros, groups), image
            )
        full = [span - pad for span, pad in zip(spans, padding, strict=True)]
        sizes = zip(image.shape[2:], padding, spans, stride, strict=True)
        left = [(size + 2 * pad - span - 1) % step for size, pad, span, step in sizes]
        if groups == 1 and (stride != ones or min(full) < 0):
            return aten.convolution(gradient, kernel, None, stride, padding, dilation, True, left, 1)
        spread = gradient
        if stride != ones or min(full) < 0:  # torchax gets a transposed convolution with groups wrong
            spread, full = _spread(gradient, stride, full, left), zeros
        turned = (
            kernel.transpose(0, 1) if groups == 1 else kernel.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)
        )
        return aten.convolution(spread, turned.flip(axes), None, ones, full, dilation, False, zeros, groups)

    def of_kernel() -> Any:
        """The batch takes the place of the channels."""
        wide, narrow = (gradient, image) if is_transposed else (image, gradient)
        wide = wide.transpose(0, 1) if groups == 1 else wide.unflatten(1, (groups, -1)).transpose(0, 2).flatten(1, 2)
        made = aten.convolution(wide, narrow.transpose(0, 1), None, dilation, padding, stride, False, zeros, groups)
        return _cropped(made, kernel).transpose(0, 1)

    parts: tuple[Callable[[], Any], ...] = (of_image, of_kernel, lambda: gradient.sum([0, *axes]))
    return tuple(part() if is_wanted else None for part, is_wanted in zip(parts, wanted, strict=True))


def _spread(gradient: Any, stride: list[int], padding: list[int], left: list[int]) -> Any:
    """With zeros between its elements, and around them."""
    for axis, (step, pad, extra) in enumerate(zip(stride, padding, left, strict=True), 2):
        later = [0, 0] * (gradient.ndim - 1 - axis)
        gradient = functional.pad(gradient.unsqueeze(axis + 1), [*later, 0, step - 1]).flatten(axis, axis + 1)
        gradient = functional.pad(gradient, [*later, pad, pad + extra + 1 - step])
    return gradient


def _cropped(tensor: Any, like: Any) -> Any:
    return tensor if tensor.shape[2:] == like.shape[2:] else tensor[(..., *map(slice, like.shape[2:]))]


def _max_pool(rank: int, gradient: Any, image: Any, *rest: Any) -> Any:
    planes = image.new_zeros(*image.shape[:-rank], image.shape[-rank:].numel())
    return planes.scatter_add(-1, rest[-1].flatten(-rank), gradient.flatten(-rank)).reshape(image.shape)


def _embedding(gradient: Any, indices: Any, count: int, padding: int, by_frequency: bool) -> Any:
    if by_frequency:
        return decomposition_table[aten.embedding_dense_backward.default](gradient, indices, count, padding, True)
    rows, indices = gradient.reshape(-1, gradient.shape[-1]), indices.reshape(-1)
    if padding >= 0:
        rows = rows * (indices != padding)[:, None].to(rows.dtype)
    return rows.new_zeros(count, rows.shape[1]).index_put((indices,), rows, accumulate=True)


def _average_pool(gradient: Any, image: Any, kernel: Any, stride: Any, padding: Any, *rest: Any) -> Any:
    *planes, rows, columns = gradient.shape
    high, wide = kernel[0], kernel[-1]
    is_tiled = list(stride or kernel) == list(kernel) and not any(padding) and not rest[-1]
    if not is_tiled or image.shape[-2:] != (rows * high, columns * wide):
        return _separable(aten.avg_pool2d_backward.default, gradient, image, kernel, stride, padding, *rest)
    shares = (gradient / (high * wide))[..., :, None, :, None].expand(*planes, rows, high, columns, wide)
    return shares.reshape(image.shape)


def _separable(op: Any, gradient: Any, *rest: Any, **named: Any) -> Any:
    """An op that is linear, and treats rows and columns apart, is a product with a matrix on each side."""

    def response(row: int, column: int) -> Any:
        impulse = torch.zeros(gradient.shape, dtype=torch.float64)
        impulse[..., row, column] = 1
        wide = (own.double() if isinstance(own, torch.Tensor) else own for own in rest)
        return op(impulse, *wide, **named).flatten(0, -3)[0]

    with disable_proxy_modes_tracing():
        rows = torch.stack([response(row, 0).sum(1) for row in range(gradient.shape[-2])], 1) / response(0, 0).sum()
        columns = torch.stack([response(0, column).sum(0) for column in range(gradient.shape[-1])])
        rows, columns = rows.to(gradient.dtype), columns.to(gradient.dtype)
    return rows @ gradient @ columns
