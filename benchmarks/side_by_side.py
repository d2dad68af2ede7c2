"""What the benchmarks share."""

import argparse
import math
import statistics
import subprocess
import sys
from pathlib import Path

from scipy import stats

from jitlap.report import words
from jitlap.runner.machine import machine

HERE = Path(__file__).parent
BACKENDS = ["eager", "inductor", "onnxruntime", "openvino", "jax", "iree", "tinygrad"]


def arguments(description, repeats):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("backends", nargs="*", default=BACKENDS)
    parser.add_argument("--repeats", type=int, default=repeats)
    parsed = parser.parse_args()
    print(words.machine(machine()), flush=True)
    return parsed


def by_hand(backend, workload, bundle):
    """Starts the hand-written script, and returns its process and its compile time."""
    command = [sys.executable, HERE / "by_hand.py", backend, workload, bundle]
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, text=True, bufsize=1, **streams)
    return process, float(process.stdout.readline())


def geometric_interval(ratios):
    """The geometric mean, and the ends of its 95% t interval."""
    logs = [math.log(ratio) for ratio in ratios]
    centre, half = statistics.fmean(logs), stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs)
    return math.exp(centre), math.exp(centre - half), math.exp(centre + half)
