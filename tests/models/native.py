"""Models that are not PyTorch modules."""

import numpy as np


def in_tinygrad(width=16):
    from tinygrad import Tensor, nn

    class Block:
        def __init__(self):
            self.norm, self.up, self.down = nn.RMSNorm(width), nn.Linear(width, 32), nn.Linear(32, width)

        def __call__(self, x, scale):
            return {"y": x + self.down(self.up(self.norm(x)).tanh()) * scale}

    return Block(), (Tensor.randn(4, width), 0.5)


def sine_in_tinygrad():
    from tinygrad import Tensor

    weight = Tensor(_weight())
    return (lambda x: (x @ weight).sin()), (Tensor.randn(4, 16),)


def in_jax():
    import jax
    import jax.numpy as jnp

    bias = jnp.asarray(_weight()[0])

    def model(params, x):
        last, _ = jax.lax.scan(lambda h, w: (jnp.tanh(h @ w + bias), None), x, params["layers"])
        return jax.nn.softmax(jnp.where(last > -0.9, last, -jnp.inf))

    return model, ({"layers": jax.random.normal(jax.random.key(0), (3, 16, 16)) / 4}, jnp.asarray(_weight()[:4]))


def in_torch():
    import torch

    weight, layer = torch.randn(16, 16).t(), torch.nn.Linear(16, 8)
    return (lambda x: layer((x @ weight).relu())), (torch.randn(4, 16),)


def sine_in_numpy():
    return (lambda x: np.sin(x @ _weight())), (np.zeros((4, 16), "f4"),)


def cosine_in_numpy():
    return (lambda x: np.cos(x @ _weight())), (np.zeros((4, 16), "f4"),)


def _weight():
    return np.random.default_rng(0).standard_normal((16, 16), "f4") / 4


def trainable_in_tinygrad(batch=4):
    from tinygrad import Tensor, nn

    conv, norm, head = nn.Conv2d(3, 4, 3), nn.BatchNorm(4), nn.Linear(4, 5)
    return (lambda x: head(norm(conv(x)).relu().dropout(0.5).mean((2, 3))).softmax()), (Tensor.randn(batch, 3, 8, 8),)


def trainable_in_jax(batch=4):
    import jax

    def loss(params, x):
        return (jax.nn.relu(x @ params["up"]) @ params["down"]).var()

    return loss, ({"up": _weight(), "down": _weight().T}, np.random.default_rng(1).standard_normal((batch, 16), "f4"))
