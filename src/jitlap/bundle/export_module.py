"""The module that exporters get for a stage."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from jitlap.backends import torch_model
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.workload import Workload

aten = torch.ops.aten


def exportable(workload: Workload, bundle: Bundle, stage: StageSpec) -> Any:
    """A training step is traced through autograd, and its backward ops are written in forward ones.

    The exporters lack most of them, and ONNX's would take batch norm to be in inference mode.
    """
    module = torch_model.FlatModule(workload.stages[stage.name])
    if not bundle.trains:
        return module
    from torch._decomp import get_decompositions
    from torch.fx.experimental.proxy_tensor import make_fx

    known = (aten.native_batch_norm, aten.native_batch_norm_backward, aten.silu_backward)
    table = get_decompositions([*known, aten._log_softmax_backward_data])
    table |= {aten.convolution_backward.default: _convolution, aten.avg_pool2d_backward.default: _average_pool}
    return make_fx(module, table)(*torch_model.example_inputs(bundle, stage)).eval()


def _convolution(gradient: Any, image: Any, kernel: Any, _: Any, stride: Any, padding: Any, *rest: Any) -> Any:
    dilation, is_transposed, _, groups, wanted = rest
    assert {*stride, *dilation, groups} == {1} and not is_transposed
    full = [size - 1 - pad for size, pad in zip(kernel.shape[2:], padding, strict=True)]
    parts: tuple[Callable[[], Any], ...] = (
        lambda: functional.conv2d(gradient, kernel.transpose(0, 1).flip(2, 3), padding=full),
        lambda: functional.conv2d(image.transpose(0, 1), gradient.transpose(0, 1), padding=padding).transpose(0, 1),
        lambda: gradient.sum((0, 2, 3)),
    )
    return tuple(part() if is_wanted else None for part, is_wanted in zip(parts, wanted, strict=True))


def _average_pool(gradient: Any, image: Any, *_: Any) -> Any:
    """For windows that tile the image."""
    batch, channels, rows, columns = gradient.shape
    high, wide = image.shape[2] // rows, image.shape[3] // columns
    shares = (gradient / (high * wide))[:, :, :, None, :, None].expand(batch, channels, rows, high, columns, wide)
    return shares.reshape(image.shape)
