"""Models that are awkward to check."""

import dataclasses
import random
import types

import torch


class Quirky(torch.nn.Module):
    def __init__(self, quirk):
        super().__init__()
        self.quirk, self.tally, self.norm = quirk, 0, torch.nn.RMSNorm(64)

    def forward(self, x):
        if self.quirk == "noise":
            return x + torch.rand_like(x)
        if self.quirk == "dice":
            return x + random.uniform(1, 1.2)
        if self.quirk == "tally":
            self.tally += 1
            return x + self.tally
        if self.quirk == "elsewhere":
            return x.to("meta") + 1
        return self.norm(x), torch.log(x.relu() + torch.finfo(x.dtype).eps)


def build(quirk):
    return Quirky(quirk), (0.01 * torch.randn(4, 64),)


@dataclasses.dataclass
class Batch:
    x: torch.Tensor


class Unpack(torch.nn.Module):
    def forward(self, batch, extra):
        return batch.x + extra.y


def packed():
    return Unpack(), (Batch(torch.ones(4)), types.SimpleNamespace(y=torch.ones(4)))
