"""Counts of verdicts from live runs of `jitlap ab` and of pyperf, on a quiet machine and beside a bursty neighbour.

The model is a chain of 100 equal matrix products that takes about 1 ms on ONNX Runtime with one thread. The head has
1, 3 or 5 more, or sleeps for 10 ms on every twentieth call. Times are of the whole command, with warm bundles.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from jitlap.host.machine import machine
from jitlap.report import words

LINKS, WEIGHTS, ROWS, WIDTH = 100, 16, 64, 96
MACHINES = ("quiet", "bursty")
NEIGHBOUR = """
import os, random, time, numpy as np
source, target, parent = np.ones(16 << 20), np.empty(16 << 20), os.getppid()  # 128 MB each
while os.getppid() == parent:
    end = time.monotonic() + random.uniform(0, 3)
    while time.monotonic() < end:
        target[:] = source
    time.sleep(random.uniform(0, 3))
"""
PYPERF_SETUP = """
import numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession("{}.onnx", options)
feed = dict(x0=numpy.random.default_rng(0).standard_normal(session.get_inputs()[0].shape, "f4"))
"""
STALLING = """
import itertools, time
from jitlap.backends.onnxruntime.adapter import OnnxRuntime
calls = itertools.count(1)
class Stalling(OnnxRuntime):
    def wait(self, result):
        if next(calls) % 20 == 0:
            time.sleep(0.01)
"""
QUIET_COMPILERS = {"ORT_DISABLE_TELEMETRY": "1", "CI": "true"}


def write_chain(extra):
    random, links = np.random.default_rng(0), LINKS + extra
    rotations = [np.linalg.qr(random.standard_normal((WIDTH, WIDTH)))[0].astype("f4") for _ in range(WEIGHTS)]
    graph = helper.make_graph(
        [helper.make_node("MatMul", [f"x{i}", f"w{i % WEIGHTS}"], [f"x{i + 1}"]) for i in range(links)],
        "chain",
        *([helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, [ROWS, WIDTH])] for i in (0, links)),
        [numpy_helper.from_array(rotation, f"w{i}") for i, rotation in enumerate(rotations)],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), f"{extra}.onnx")


def python(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", *arguments], capture_output=True, text=True, env=os.environ | QUIET_COMPILERS
    )
    assert done.returncode in (0, 1), done.stderr
    return done.stdout


def jitlap(extra, *more):
    """The verdict, whether the interval holds the ratio of the work, any other metric's alarm, and the seconds."""
    sides = ("--base", "workload=0.onnx", "--head", f"workload={extra}.onnx", "--set", "threads=1")
    start = time.monotonic()
    margin = ["--margin", "0.5%"] if extra == 1 else []
    latency, *others = json.loads(python("jitlap", "ab", *sides, *margin, *more, "--json", "-"))["comparisons"]
    holds = bool(latency["low"]) and latency["low"] <= 1 + extra / LINKS <= latency["high"]
    alarm = any(row["verdict"] in ("slower", "faster") for row in others)
    return latency["verdict"], holds, alarm, time.monotonic() - start


def stall():
    """The tail's verdict, and the seconds."""
    Path("stalling.py").write_text(STALLING)
    (info := Path("stalling-1.dist-info")).mkdir(exist_ok=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: stalling\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[jitlap.backends]\nstalling = stalling:Stalling\n")
    case, start = ("-w", "0.onnx", "--set", "threads=1", "--head", "backend=stalling"), time.monotonic()
    _, tail, _ = json.loads(python("jitlap", "ab", *case, "--json", "-"))["comparisons"]
    return tail["verdict"], time.monotonic() - start


def pyperf(extras):
    """Its verdicts with its default settings, each against one run of the base, and the seconds for two runs."""
    start = time.monotonic()
    for name, extra in [("base", 0), *zip(extras, extras, strict=True)]:
        Path(f"{name}.json").unlink(missing_ok=True)
        timed = ("--name", "chain", "-s", PYPERF_SETUP.format(extra), "session.run(None, feed)")
        python("pyperf", "timeit", "-q", "--inherit-environ", ",".join(QUIET_COMPILERS), "-o", f"{name}.json", *timed)
    seconds = 2 * (time.monotonic() - start) / (len(extras) + 1)
    said = {extra: python("pyperf", "compare_to", "base.json", f"{extra}.json") for extra in extras}
    return {
        extra: (next((w for w in ("slower", "faster") if w in text), "same"), seconds) for extra, text in said.items()
    }


@contextlib.contextmanager
def neighbour(is_bursty):
    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR if is_bursty else ""]) as process:
        try:
            yield
        finally:
            process.kill()


def show(condition, tool, work, verdicts, seconds, rest=""):
    counts = ", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts).most_common())
    print(f"| {condition} | {work} | {tool} | {counts} | {statistics.median(seconds):.0f} s | {rest} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--pyperf-repeats", type=int, default=3)
    parser.add_argument("--stall-repeats", type=int, default=10)
    parser.add_argument("--machines", nargs="+", choices=MACHINES, default=MACHINES)
    parser.add_argument("--extras", type=int, nargs="+", default=[0, 5, 3, 1])
    options = parser.parse_args()
    print(words.machine(machine()))
    print("| machine | work | tool | verdicts | median time | interval holds; alarms on tail or memory |")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for extra in {0, *options.extras}:
            write_chain(extra)
            jitlap(extra, "--budget", "1ms")
        for condition in options.machines:
            with neighbour(condition == "bursty"):
                for extra in options.extras if options.repeats else []:
                    verdicts, holds, alarms, seconds = zip(
                        *(jitlap(extra) for _ in range(options.repeats)), strict=True
                    )
                    rest = f"{sum(holds)} of {len(holds)}; {sum(alarms)}"
                    show(condition, "jitlap", f"+{extra}%", verdicts, seconds, rest)
                if stalls := [stall() for _ in range(options.stall_repeats)]:
                    show(condition, "jitlap's tail", "stall", *zip(*stalls, strict=True))
                runs = [pyperf(options.extras) for _ in range(options.pyperf_repeats)]
                for extra in options.extras if runs else []:
                    show(condition, "pyperf", f"+{extra}%", *zip(*(run[extra] for run in runs), strict=True))


if __name__ == "__main__":
    main()
