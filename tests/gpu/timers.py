"""Prints the seconds of an fp16 product of that side, by CUDA's events and by Triton's do_bench."""

import json
import statistics
import sys

import torch
import triton.testing

torch.cuda.set_device(torch.device(sys.argv[1]).index or 0)
a, b = (torch.randn(int(sys.argv[2]), int(sys.argv[2]), device="cuda", dtype=torch.float16) for _ in range(2))
marks = [torch.cuda.Event(enable_timing=True) for _ in range(31)]
for mark in marks:
    a @ b
    mark.record()
torch.cuda.synchronize()
events = statistics.median(map(torch.cuda.Event.elapsed_time, marks[10:-1], marks[11:]))
print(
    json.dumps({"events": events / 1e3, "do_bench": triton.testing.do_bench(lambda: a @ b, return_mode="median") / 1e3})
)
