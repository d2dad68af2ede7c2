"""Models that break in every way, at a chosen moment."""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

import torch
from torch import nn

IN_WORKER = "jitlap.worker.session" in sys.modules


def strike(fault):
    if fault == "segfault":
        ctypes.string_at(0)
    elif fault == "hang":
        time.sleep(3600)
    elif fault == "memory":
        hoard = []
        for _ in range(100):
            hoard.append(b"x" * 50_000_000)
            time.sleep(0.01)
    elif fault == "exit":
        os._exit(0)
    elif fault == "raise":
        raise ValueError("the model gave up")
    elif fault == "flood":
        for stream in (1, 2):
            os.write(stream, b"first words\n" + (b"\xff" + b"x" * 999) * 10_000 + b"\nlast words\n")
    elif fault == "family":
        daemon = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(3600)"], start_new_session=True)
        Path("pids.partial").write_text(f"{os.getpid()} {os.getppid()} {daemon.pid}")
        Path("pids.partial").rename("pids")
        time.sleep(3600)


class Faulty(nn.Module):
    def __init__(self, fault, call):
        super().__init__()
        self.fault, self.countdown = fault, call

    def forward(self, x):
        self.countdown -= 1
        if IN_WORKER and self.countdown == 0:
            strike(self.fault)
        return x * 2


def faulty(fault, when):
    if when == "build":
        strike(fault)
    return Faulty(fault, {"build": 0, "compile": 1, "run": 5}[when]), (torch.randn(8),)
