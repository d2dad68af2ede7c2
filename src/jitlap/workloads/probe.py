"""The small models that `jitlap doctor` uses."""

from __future__ import annotations

import torch


def probe() -> tuple[torch.nn.Module, tuple[torch.Tensor]]:
    """One seeded layer that needs no download, for trying a set-up."""
    return torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.Tanh()), (torch.randn(4, 16),)


def encoder(width: int = 128, seq: int = 64) -> tuple[torch.nn.Module, tuple[torch.Tensor]]:
    """A seeded two-layer transformer that takes about a millisecond."""
    layer = torch.nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
    return torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=False), (torch.randn(1, seq, width),)
