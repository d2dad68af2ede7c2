"""Small real models."""

from typing import NamedTuple

import torch
from torch import nn

import jitlap


class Features(NamedTuple):
    pooled: torch.Tensor
    best: torch.Tensor


class Mixed(nn.Module):
    """A convolution, an embedding and attention, with nested outputs of floats and integers."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2))
        self.words = nn.Embedding(50, 16)
        self.qkv, self.norm, self.head = nn.Linear(16, 48), nn.LayerNorm(16), nn.Linear(16, 10)

    def forward(self, image, tokens):
        x = torch.cat([self.stem(image).flatten(2).transpose(1, 2), self.words(tokens)], dim=1)
        q, k, v = self.qkv(x).chunk(3, dim=-1)
        x = self.norm(x + (q @ k.transpose(1, 2) / 4).softmax(-1) @ v)
        return {"logits": self.head(x), "features": Features(x.mean(1), tokens + 1)}


def mixed(batch=2):
    return Mixed(), (torch.randn(batch, 3, 8, 8), torch.randint(50, (batch, 4)))


def mlp(width=32, batch=4):
    return nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, width)), (torch.randn(batch, width),)


class Encode(nn.Module):
    def __init__(self, shared):
        super().__init__()
        self.shared = shared

    def forward(self, prompt):
        return {"memory": torch.tanh(self.shared(prompt))}


class Step(nn.Module):
    def __init__(self, shared):
        super().__init__()
        self.shared, self.head = shared, nn.Linear(16, 4)

    def forward(self, memory, count):
        memory = memory + torch.tanh(self.shared(memory))
        return {"memory": memory, "count": count + 1, "logits": self.head(memory)}


def recurrent(steps=4):
    """Two stages that share a weight. The first fills the state, and the second updates it."""
    shared = nn.Linear(16, 16)
    state = {"memory": torch.zeros(2, 16), "count": torch.zeros(1, dtype=torch.int64)}
    return jitlap.Workload(
        {
            "encode": jitlap.Stage(Encode(shared), (torch.randn(2, 16),), state={"memory": "memory"}),
            "step": jitlap.Stage(Step(shared), state, state={"memory": "memory", "count": "count"}),
        },
        driver="steps",
        options={"steps": steps},
    )


class Scaled(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.stem, self.head, self.factor = nn.Conv2d(16, 64, 3, padding=1), nn.Linear(32, 10), factor

    def forward(self, image):
        return torch.relu(self.head(torch.relu(self.stem(image)))) * self.factor


def scaled(factor=3):
    return Scaled(factor), (torch.randn(4, 16, 32, 32),)


class Sum(nn.Module):
    def forward(self, x):
        return x.sum()


def long_sum():
    return Sum(), (torch.rand(2048, 2048),)
