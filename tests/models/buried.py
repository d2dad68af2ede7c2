"""Real faults, each in the middle of a model of over 50 ops."""

import torch
from torch import nn


class Buried(nn.Module):
    def __init__(self, fault):
        super().__init__()
        self.before, self.after = (
            nn.Sequential(*(layer for _ in range(7) for layer in (nn.Conv2d(2, 2, 3, padding=1), nn.Tanh())))
            for _ in range(2)
        )
        self.fault = fault

    def forward(self, x, a, b):
        for layer in self.before:
            x = layer(x) + 0.5 * x
        x = self.fault(x, a, b)
        for layer in self.after:
            x = layer(x) + 0.5 * x
        return x


def _model(fault):
    frames = (torch.randint(10, 200, (18,), dtype=torch.uint8) for _ in range(2))
    return Buried(fault), (torch.randn(1, 2, 9, 9), *frames)


def darkest():
    """Inductor's vectorised minimum of 18 bytes."""
    return _model(lambda x, a, b: x + a.min() / 10)


def frame_diff():
    """OpenVINO saturates where bytes should wrap."""
    return _model(lambda x, a, b: x + (a - b).float().mean() / 100)


def sum_pool():
    """The ONNX exporter drops `divisor_override`."""
    return _model(lambda x, a, b: nn.functional.avg_pool2d(x, 3, 2, divisor_override=1))
