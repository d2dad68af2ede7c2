"""Models to quantise, and some that their users have quantised."""

import torch
from torch import nn

import jitlap


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1, bias=bias) for bias in (False, True))
        self.norm = nn.BatchNorm2d(width)

    def forward(self, x):
        return torch.relu(self.second(self.norm(self.first(x)).relu_()) + x)


def classifier(samples: int = 0, size: int = 16):
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 10)]
    model = nn.Sequential(nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), Block(32), *head)
    inputs, calibration = (torch.randn(4, 3, 16, 16),), [(8 * torch.randn(4, 3, size, size),) for _ in range(samples)]
    return jitlap.Workload({"main": jitlap.Stage(model, inputs, calibration=calibration)})


def mlp():
    model = nn.Sequential(nn.Linear(64, 96), nn.ReLU(), nn.Linear(96, 128), nn.ReLU(), nn.Linear(128, 32))
    return model, (torch.randn(2, 16, 64),)


def by_torchao(config: str):
    from torchao import quantization

    model, inputs = mlp()
    quantization.quantize_(model, getattr(quantization, config)())
    return model, inputs


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory, self.head = nn.LSTM(32, 32), nn.Linear(32, 4)

    def forward(self, x):
        return self.head(self.memory(x)[0][-1])


def recurrent():
    return Recurrent(), (torch.randn(3, 2, 32),)


def weightless():
    return nn.Softmax(-1), (torch.randn(4, 8),)
