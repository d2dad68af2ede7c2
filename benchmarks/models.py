"""The models that the benchmarks use."""

import torch


def encoder(width=128, seq=64):
    """A two-layer transformer that takes about a millisecond."""
    layer = torch.nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
    return torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=False), (torch.randn(1, seq, width),)
