"""The small model that `jitlap doctor` sends through each backend."""

from __future__ import annotations

import torch


def probe() -> tuple[torch.nn.Module, tuple[torch.Tensor]]:
    """One seeded layer that needs no download, for trying a set-up."""
    return torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.Tanh()), (torch.randn(4, 16),)
