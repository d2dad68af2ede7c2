"""The backward ops that exporters get give PyTorch's own gradients."""

import itertools

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

from jitlap.bundle.pytorch.backward_ops import decompositions


def convolutions():
    for kind, stride, padding, dilation, groups in itertools.product(
        (nn.Conv2d, nn.ConvTranspose2d), (1, (2, 3)), (0, 3), (1, 2), (1, 2)
    ):
        yield kind(4, 6, (3, 2), stride, padding, dilation=dilation, groups=groups), (2, 4, 9, 10)
    yield nn.ConvTranspose2d(4, 6, 3, 2, 1, output_padding=1), (2, 4, 5, 5)
    yield nn.Conv1d(4, 4, 3, 2, groups=4), (2, 4, 10)
    yield nn.Conv3d(2, 4, 2, 2), (1, 2, 5, 4, 6)


def pools():
    for layer in (
        nn.AvgPool2d(2),
        nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        nn.AvgPool2d(2, ceil_mode=True),
        nn.AdaptiveAvgPool2d((4, 3)),
        nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        nn.Upsample(scale_factor=2),
        nn.Upsample(size=(11, 5), mode="bilinear"),
    ):
        yield from ((layer, shape) for shape in ((2, 3, 8, 8), (1, 2, 9, 7)))


class Split(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.sizes = sizes

    def forward(self, x):
        return torch.cat([part * at for at, part in enumerate(x.split(self.sizes, -1), 1)], -1)


def splits():
    return ((Split(sizes), (2, 7)) for sizes in (3, 7, 9, [2, 0, 5]))


@pytest.mark.parametrize("cases", [convolutions, pools, splits])
def test_a_joint_graph_has_no_backward_op_and_the_same_gradients(cases):
    torch.manual_seed(0)
    for layer, shape in cases():
        leaves = [torch.randn(shape, dtype=torch.float64, requires_grad=True), *layer.double().parameters()]

        def step(*leaves, layer=layer):
            return torch.autograd.grad(layer(leaves[0]).sin().sum(), leaves)

        with torch.enable_grad():
            graph, expected = make_fx(step, decompositions())(*leaves), step(*leaves)
        assert "_backward" not in graph.code and "aten.split" not in graph.code, layer
        torch.testing.assert_close(graph(*leaves), expected, msg=lambda said, layer=layer: f"{layer}: {said}")
