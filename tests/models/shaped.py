"""Models for many shapes."""

import torch
from torch import nn


class Mixer(nn.Module):
    """Its table of positions is as long as the longest text. `quirk` makes its code depend on the length."""

    def __init__(self, seq, width, quirk):
        super().__init__()
        self.layer, self.quirk = nn.Linear(width, width), quirk
        self.register_buffer("positions", torch.arange(seq)[:, None].sin())

    def forward(self, x):
        length = x.shape[1]
        y = self.layer(x + self.positions[:length]).tanh()
        if self.quirk == "branches" and (length > 8 or length == 1):
            y = y * 2
        if self.quirk == "miscompiles" and torch.compiler.is_compiling() and length % 2 == 0:
            y = y + 0.01
        return y.cumsum(1)


def mixer(batch=2, seq=8, width=4, quirk="", unused=1):
    x = torch.randn(batch, seq, width)  # before the weights, which then differ from one length to the next
    return Mixer(seq, width, quirk), (x,)


def told(seq=8):
    return (lambda x, length: x / length), (torch.randn(seq), seq)
