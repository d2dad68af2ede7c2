"""The seeded models of check.py. It sets DEPTH's line in each commit that it bisects."""

import torch
from torch import nn

DEPTH = 2


def tower(depth=None, side=256):
    """Its work is in proportion to its depth."""
    layers = [own for _ in range(depth or DEPTH) for own in (nn.Linear(side, side), nn.Tanh())]
    for layer in layers[::2]:
        nn.init.normal_(layer.weight, std=side**-0.5)
    return nn.Sequential(*layers), (torch.randn(side, side),)


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.SiLU())
        self.norm, self.mix = nn.LayerNorm(32), nn.Linear(32, 96)

    def forward(self, images):
        tokens = self.mix(self.norm(self.stem(images).flatten(2).transpose(1, 2)))
        return nn.functional.scaled_dot_product_attention(*tokens[:, None].chunk(3, -1))


def mixed(batch=2):
    """A convolution, two norms, a product and attention."""
    return Mixed(), (torch.randn(batch, 3, 8, 8),)
