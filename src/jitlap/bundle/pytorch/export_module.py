"""The module that exporters get for a stage."""

import contextlib
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch.nn import functional
from torch.nn.utils.stateless import _reparametrize_module

from jitlap.backends.pytorch import torch_model
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.workload import Workload

aten = torch.ops.aten


class FlatModule(torch.nn.Module):
    """A stage as exporters want it: tensors in, a tuple of tensors out, and nothing written in place.

    The weights that it writes to follow its inputs. What it leaves in those and in its inputs follows its results.
    """

    def __init__(self, workload: Workload, spec: StageSpec) -> None:
        super().__init__()
        stage, weights = workload.stages[spec.name], torch_model.weights(workload)
        names = {id(weight): name for name, weight in torch_model.weights(Workload({"": stage})).items()}
        self.model = stage.module
        self.training = False
        self._call = torch_model.flat_call(stage, lambda *args, **kwargs: self.model(*args, **kwargs))
        self._count, self._written = len(spec.inputs), [spec.inputs.index(name) for name in spec.written_inputs]
        self._weights = [names[id(weights[name])].removeprefix(".") for name in spec.written_weights]

    def forward(self, *given: torch.Tensor) -> tuple[torch.Tensor, ...]:
        inputs = [
            tensor.clone() if index in self._written else tensor for index, tensor in enumerate(given[: self._count])
        ]
        weights = {name: tensor.clone() for name, tensor in zip(self._weights, given[self._count :], strict=True)}
        with _reparametrize_module(self.model, weights, tie_weights=True) if weights else contextlib.nullcontext():
            results = [tensor for _, tensor in torch_model.outputs(self._call(*inputs))]
            left = [operator.attrgetter(name)(self.model) for name in weights]
        return (*results, *(inputs[index] for index in self._written), *left)


def example_inputs(bundle: Bundle, stage: StageSpec) -> tuple[torch.Tensor, ...]:
    stage = replace(stage, inputs=stage.inputs + stage.written_weights)
    return tuple(map(torch_model.from_numpy, bundle.inputs(stage)))


def exportable(workload: Workload, bundle: Bundle, stage: StageSpec) -> Any:
    """A training step is traced through autograd, and its backward ops are written in forward ones.

    The exporters lack most of them, and ONNX's would take batch norm to be in inference mode.
    """
    module = FlatModule(workload, stage)
    if not bundle.traits.takes_gradients:
        return module
    from torch._decomp import get_decompositions
    from torch.fx.experimental.proxy_tensor import make_fx

    known = (aten.native_batch_norm, aten.native_batch_norm_backward, aten.silu_backward)
    table = get_decompositions([*known, aten._log_softmax_backward_data])
    table |= {aten.convolution_backward.default: _convolution, aten.avg_pool2d_backward.default: _average_pool}
    return make_fx(module, table)(*example_inputs(bundle, stage)).eval()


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
