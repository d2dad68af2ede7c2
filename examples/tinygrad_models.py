"""A model that is written in tinygrad, for tinygrad.yaml."""

from tinygrad import Tensor, nn


class Block:
    def __init__(self, width, heads):
        self.heads = heads
        self.before_attention, self.before_mlp = nn.RMSNorm(width), nn.RMSNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def __call__(self, x):
        batch, seq, _ = x.shape
        parts = self.qkv(self.before_attention(x)).chunk(3, dim=-1)
        query, key, value = (part.reshape(batch, seq, self.heads, -1).transpose(1, 2) for part in parts)
        attended = query.scaled_dot_product_attention(key, value, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).reshape(x.shape))
        return x + self.down(self.up(self.before_mlp(x)).gelu())


def transformer(width=64, layers=2, seq=16):
    blocks = [Block(width, heads=4) for _ in range(layers)]
    return (lambda x: x.sequential(blocks)), (Tensor.randn(1, seq, width),)
