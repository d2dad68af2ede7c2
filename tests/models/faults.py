"""A model that raises at a chosen moment."""

import sys

import torch
from torch import nn

IN_WORKER = "jitlap.worker.session" in sys.modules


def give_up():
    raise ValueError("the model gave up")


class Faulty(nn.Module):
    def __init__(self, call):
        super().__init__()
        self.countdown = call

    def forward(self, x):
        self.countdown -= 1
        if IN_WORKER and self.countdown == 0:
            give_up()
        return x * 2


def faulty(when):
    if when == "build":
        give_up()
    return Faulty({"build": 0, "compile": 1, "run": 5}[when]), (torch.randn(8),)
