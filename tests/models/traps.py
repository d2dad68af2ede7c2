"""Small models on which a careless check says the wrong thing. Each is a function of the module and its inputs."""

import torch
from torch import nn
from torch.nn import functional


class Trap(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.layer = function, nn.Linear(8, 8)
        self.register_buffer("total", torch.zeros(8))

    def forward(self, a, b=None, c=None):
        return self.function(self, *(one for one in (a, b, c) if one is not None))


def fills(model, x, cache):
    cache[2:6].copy_(model.layer(x))
    return x[0] * 2


def spreads(_, x, out):
    out.copy_(x.max())


def adds_up(model, x):
    model.total += model.layer(x).sum(0)
    return x * 2


def rebinds(model, x):
    model.total = 0.5 * model.total + model.layer(x).sum(0)
    return x * 2


def stashes(model, x):
    model.kept = model.layer(x)
    return x * 2


def lists(model, x):
    model.kept = [model.layer(x)]
    return x * 2


def keeps(model, x, cache):
    cache["keys"] = model.layer(x)
    return x * 2


def writes_through(_, a, b):
    a.add_(1)
    return a * b


def reseeded():
    torch.manual_seed(7)
    return torch.randn(4, 8), torch.randint(8, (4,))


def definite():
    root = torch.randn(6, 6)
    return (root @ root.T + torch.eye(6),)


def rows():
    return (torch.randn(4, 8),)


def ranks():
    return (torch.tensor([[2.0, 5, 5, 1, 5, 0], [3, 3, 0, 7, 1, 3]]),)


TRAPS = {
    # Inputs whose structure must last.
    "reseeded": (lambda m, x, at: m.layer(x)[:, at], reseeded),
    "masked": (
        lambda _, x, mask: x.masked_fill(mask == 0, float("-inf")).softmax(-1),
        lambda: (torch.randn(2, 8), torch.ones(2, 8, dtype=torch.int64)),
    ),
    "bags": (
        lambda m, ids, starts: functional.embedding_bag(ids, m.layer.weight, starts),
        lambda: (torch.tensor([1, 2, 4, 5, 4, 3, 2, 7]), torch.tensor([0, 3, 4])),
    ),
    "definite": (lambda _, x: torch.linalg.cholesky(x), definite),
    "positive": (lambda _, x: x.log(), lambda: (torch.rand(16) + 0.01,)),
    "counted": (lambda _, x: x.sum(), lambda: (torch.arange(12.0),)),
    "least": (lambda _, x: x.min(), lambda: (torch.randint(10, 200, (18,), dtype=torch.uint8),)),
    "sized": (lambda _, x, count: x[: int(count)] * 2, lambda: (torch.randn(8), torch.tensor(4))),
    # References that prove nothing.
    "zeroed": (lambda m, x: m.layer(x) * 0, rows),
    "only_bias": (lambda m, x: m.layer(x) * 0 + m.layer.bias, rows),
    "empty": (lambda m, x: m.layer(x)[:0], rows),
    "saturated": (lambda m, x: torch.tanh(1e5 * m.layer(x)), rows),
    "hidden_branch": (lambda m, x: (x * 2, m.layer(x) * 0), rows),
    "stashes": (stashes, rows),
    "lists": (lists, rows),
    "keeps": (keeps, lambda: (torch.randn(4, 8), {"keys": torch.zeros(4, 8)})),
    "seconds": (lambda _, t: t.diff(), lambda: (1.7e9 + torch.arange(16, dtype=torch.float64),)),
    "large": (lambda _, x: x / 1e5, lambda: (1e5 * torch.randn(16),)),
    # Their sound neighbours.
    "zero_beside": (lambda m, x: (m.layer(x), torch.zeros(3)), rows),
    "flags": (lambda m, x: m.layer(x) > 0, rows),
    "from_numpy": (lambda m, x: m.layer(x), lambda: (torch.randn(4, 8, dtype=torch.float64),)),
    # Work that shows in no returned tensor.
    "fills": (fills, lambda: (torch.randn(4, 8), torch.zeros(8, 8))),
    "spreads": (spreads, lambda: (torch.randn(8), torch.zeros(3))),
    "adds_up": (adds_up, rows),
    "rebinds": (rebinds, rows),
    "numbers": (lambda m, x: (x * 2, m.layer(x).sum().item(), x.argmax().item()), rows),
    "writes_through": (writes_through, lambda: 2 * rows()),
    # Types and layouts.
    "strides": (
        lambda _, a, b: a * a.stride(1) + b * b.stride(0),
        lambda: (torch.randn(4, 8, 3)[..., 1], torch.randn(8).expand(4, 8)),
    ),
    "double": (lambda _, x: (x.double() / 3).exp(), rows),
    "halves": (lambda _, x: (x.half() @ x.half().T).to(x.dtype), rows),
    "complex": (lambda _, z: z * z, lambda: (torch.randn(8, dtype=torch.complex64),)),
    "bytes": (lambda _, x: x | 128, lambda: (torch.arange(16, dtype=torch.uint8),)),
    "exports_otherwise": (lambda m, x: m.layer(x) * (2 if torch.compiler.is_exporting() else 1), rows),
    # Ties.
    "topk": (lambda _, x: tuple(x.topk(2)), ranks),
    "argmax": (lambda _, x: x.argmax(1), ranks),
    "stable": (lambda _, x: x.argsort(dim=1, stable=True), ranks),
    "gathered": (lambda _, x: (torch.arange(6.0) * x)[0, x[0].topk(1).indices], ranks),
    "pooled": (lambda _, x: functional.max_pool1d(x, 3, return_indices=True)[1], ranks),
}


def build(trap):
    function, inputs = TRAPS[trap]
    return Trap(function), inputs()


def softmax(shift=0.0):
    return Trap(lambda _, x: (x + shift * x.abs()).softmax(-1)), rows()


def softmax_by_hand():
    return Trap(lambda _, x: x.exp() / x.exp().sum(-1, keepdim=True)), (torch.zeros(1, 8),)
