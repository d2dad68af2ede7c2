"""What the benchmarks share."""

import argparse
import json
import math
import random
import signal
import statistics
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from scipy import stats

from jitlap.host.machine import machine
from jitlap.report import words

HERE = Path(__file__).parent
BACKENDS = ["eager", "inductor", "onnxruntime", "openvino", "jax", "iree", "tinygrad"]
EVERY_BACKEND = [*BACKENDS, "tensorflow", "xla"]


def arguments(description, repeats, backends=BACKENDS):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("backends", nargs="*", default=backends)
    parser.add_argument("--repeats", type=int, default=repeats)
    parsed = parser.parse_args()
    print(words.machine(machine()), flush=True)
    return parsed


def by_hand(backend, *given, script="by_hand.py"):
    """Starts a hand-written script, and returns its process and its first line."""
    command = [sys.executable, HERE / script, backend, *given]
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, text=True, bufsize=1, **streams)
    return process, json.loads(process.stdout.readline())


def ask(script, count):
    """The times of that many calls."""
    print(count, file=script.stdin)
    return json.loads(script.stdout.readline())


def take_turns(worker, through_jitlap, script, count, rounds):
    """The medians of each side's blocks. They run in random order, the waiting one stopped."""
    sides = [(worker.child.process, through_jitlap, []), (script, lambda: ask(script, count), [])]
    for _ in range(rounds):
        turns = random.sample(sides, 2)
        for (process, block, medians), (waiting, _, _) in zip(turns, reversed(turns), strict=True):
            waiting.send_signal(signal.SIGSTOP)
            process.send_signal(signal.SIGCONT)
            medians.append(statistics.median(block()[1:]))
    for process, _, _ in sides:
        process.send_signal(signal.SIGCONT)
    return [medians for _, _, medians in sides]


def geometric_interval(ratios):
    """The geometric mean, and the ends of its 95% t interval."""
    logs = [math.log(ratio) for ratio in ratios]
    centre, half = statistics.fmean(logs), stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs)
    return math.exp(centre), math.exp(centre - half), math.exp(centre + half)


_COUNTING = """
import atexit, re, sys
from jitlap.cli.main import main
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr))
main()
"""


def command_cost(*arguments):
    """The seconds and the peak bytes of a whole jitlap command. The kernel's own count would include its parent's."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", _COUNTING, *arguments], capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024


def write_history(path, series):
    """As a plain table. Series N is `case N`, and each commit's id starts with its place."""
    with path.open("w") as file:
        file.write("commit,time,case,metric,value,unit\n")
        for place, values in enumerate(zip(*series, strict=True)):
            run = f"{place:07}{'a' * 33},{(datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=place)).isoformat()}"
            file.writelines(f"{run},case {case},latency,{value},s\n" for case, value in enumerate(values))
    return path
