"""A training step of the `encoder` workload as an engineer would write it. It answers as by_hand.py does."""

import json
import os
import sys
import time

os.environ |= {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import torch

layer = torch.nn.TransformerEncoderLayer(128, 4, 512, dropout=0, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=False).train()
forward = torch.compile(model, dynamic=False) if sys.argv[1] == "inductor" else model
x, projection = torch.randn(1, 64, 128), torch.randn(1, 64, 128) / 90


def step():
    start = time.perf_counter()
    model.zero_grad()
    (forward(x) * projection).sum().backward()
    return time.perf_counter() - start


print(step(), flush=True)
for line in sys.stdin:
    print(json.dumps([step() for _ in range(int(line))]), flush=True)
