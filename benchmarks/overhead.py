"""What jitlap itself costs: the clock, `--help`, a warm case, and the main process's memory.

A warm case is `jitlap run` on ResNet-50, beside the hand-written script making as many calls. It is given twice: as
the case alone, which is what each case of a suite costs, and as the whole command, with jitlap's own start and exit.
Each side's own compile time is taken off, because it varies by more than the difference that is sought.
"""

import compileall
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from side_by_side import arguments, by_hand

import jitlap
from jitlap.bundle.cache import Cache
from jitlap.worker.clock import time_calls

JITLAP = Path(sys.executable).with_name("jitlap")


def clock_ns():
    """All that a sample of an empty call holds."""
    return statistics.median(time_calls(lambda _: None, [None], lambda _: None, 1_000_000))


def seconds(*command):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def through_jitlap(backend, folder):
    """The wall time, the result, and the main process's highest resident memory."""
    command = [JITLAP, "run", "-w", "resnet50", "-b", backend, "--set", "threads=1", "--budget", "1ms", "--json", "j"]
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    wall = time.perf_counter() - start
    (result,) = json.loads(Path(folder, "j").read_bytes())["results"]
    assert result["status"] == "ok", result["reason"]
    return wall, result, peak


def warm_case(backend, folder):
    wall, result, peak = through_jitlap(backend, folder)
    metrics = result["metrics"]
    calls = result["processes"][0]["warm_up_calls"] + len(metrics["latency"]["samples"][0]) + 1
    start = time.perf_counter()
    script, compile_time = by_hand(backend, "resnet50", Cache.from_environment().root / "bundles" / result["bundle"])
    script.stdin.write(f"{calls}\n")
    script.stdout.readline()
    plain = time.perf_counter() - start - compile_time  # without its exit, which jitlap's side does pay for
    script.communicate()
    spent = metrics["compile_time"]["value"] + plain
    return plain, result["seconds"] - spent, wall - spent, peak


def extra(values):
    return f"{statistics.median(values):+.2f} s ({min(values):+.2f} to {max(values):+.2f})"


def main():
    options = arguments(__doc__, repeats=5)
    compileall.compile_dir(Path(jitlap.__file__).parent, quiet=1)  # as pip does, except in an editable install
    print(f"the clock adds {clock_ns():.0f} ns to a call")
    pairs = [(seconds(JITLAP, "--help"), seconds(sys.executable, "-c", "")) for _ in range(20)]
    ours, bare = map(statistics.median, zip(*pairs, strict=True))
    print(f"jitlap --help takes {ours:.3f} s, {ours / bare:.1f} times a bare Python")
    with tempfile.TemporaryDirectory() as folder:
        for backend in options.backends:
            through_jitlap(backend, folder)
            runs = [warm_case(backend, folder) for _ in range(options.repeats)]
            plain, case, command, peak = zip(*runs, strict=True)
            print(
                f"{backend:12} by hand {statistics.median(plain):5.2f} s, the case {extra(case)}, "
                f"the command {extra(command)}, main process {max(peak) / 1e6:.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
