"""Small models with what makes gradients hard to check, and with faults in their backward passes."""

import torch
from torch import nn
from torch.nn import functional


class Skewed(torch.autograd.Function):
    """The identity, whose gradient is off by `error`."""

    @staticmethod
    def forward(ctx, values, error):
        ctx.error = error
        return values.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * (1 + ctx.error), None


class ConvNet(nn.Module):
    def __init__(self, error=0.0):
        super().__init__()
        self.error = error
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
        )
        self.middle = nn.Conv2d(8, 16, 3, stride=2, padding=1, groups=2, bias=False)
        self.rest = nn.Sequential(nn.BatchNorm2d(16), nn.ReLU(), nn.Dropout(0.5), nn.AvgPool2d(3, 2, 1))
        self.head, self.unused = nn.Linear(16, 10), nn.Linear(2, 2)

    def forward(self, images):
        kernel = self.middle.weight
        if self.error and torch.compiler.is_compiling():
            kernel = Skewed.apply(kernel, self.error)
        features = self.rest(functional.conv2d(self.stem(images), kernel, None, 2, 1, groups=2)).mean((2, 3))
        return self.head(functional.dropout(features, 0.2, self.training)).softmax(1)


def convnet(seed=0, batch=8, side=32, error=0.0):
    torch.manual_seed(seed)
    return ConvNet(error), (torch.randn(batch, 3, side, side, requires_grad=True),)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(50, 16, padding_idx=0)
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
        self.head = nn.Linear(16, 50, bias=False)
        self.head.weight = self.words.weight
        self.layer.norm1.requires_grad_(False)

    def forward(self, words, tags):
        logits = self.head(self.layer(self.words(words)))
        return logits, functional.cross_entropy(logits.flatten(0, 1), tags.flatten())


def tagger(seq=12):
    return Tagger(), (torch.randint(50, (2, seq)), torch.randint(50, (2, seq)))


def on_a_kink():
    """One unit is a hair above zero, where a rounding decides. Its op is one whose kinks jitlap does not know."""

    class Hinge(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(64, 8), nn.Linear(8, 1)

        def forward(self, x):
            hidden = self.first(x) - (5e-7 if torch.compiler.is_compiling() else 0)
            return self.second(functional.threshold(hidden, 0, 0))

    model, x = Hinge(), torch.randn(2, 64)
    with torch.no_grad():
        model.first.bias[0] += 2.5e-7 - model.first(x)[0, 0]
    return model, (x,)


def detached():
    layer = nn.Linear(4, 4)
    return (lambda x: layer(x).detach()), (torch.randn(2, 4),)
