"""How well `jitlap run -w encoder -b eager,onnxruntime` ranks when it is repeated, and what turns do to a latency.

An interval holds if it has the median of all the speed-ups with that many threads. With `--repeats 0`, each of a
worker's blocks is followed by an unbroken loop of 0.1 s, whose last calls stand for a case that is timed alone.
"""

import contextlib
import json
import math
import statistics
import tempfile
import time
from pathlib import Path

from side_by_side import arguments, geometric_interval
from verdicts_live import neighbour, python

from jitlap.host.limits import usable_cores
from jitlap.jobs.run import contest
from jitlap.measure import timing
from jitlap.measure.context import RunContext, prepared_cache
from jitlap.measure.turns import Rotation
from jitlap.pipeline.choice import choose

LOOP_S, ROUNDS, GROUPS = 0.1, 40, 4


def speed_up(threads):
    start, flags = time.monotonic(), ("-w", "encoder", "-b", "eager,onnxruntime", "--set", f"threads={threads}")
    gain = json.loads(python("jitlap", "run", *flags, "--json", "-"))["results"][1]["speed_up"]
    return gain | {"seconds": time.monotonic() - start}


def repeated(threads, repeats):
    gains = {"quiet": [], "bursty": []}
    for _ in range(repeats):
        for machine, own in gains.items():
            with neighbour(machine == "bursty"):
                own.append(speed_up(threads))
    truth = statistics.median(gain["value"] for own in gains.values() for gain in own)
    for machine, own in gains.items():
        values, widths = sorted(gain["value"] for gain in own), sorted(gain["high"] / gain["value"] - 1 for gain in own)
        cells = [
            f"{values[0]:.2f} to {values[-1]:.2f}",
            f"{sum(gain['low'] <= truth <= gain['high'] for gain in own)} of {repeats}",
            f"±{statistics.median(widths):.1%}, at most ±{widths[-1]:.1%}",
            f"{statistics.median(gain['seconds'] for gain in own):.0f} s",
        ]
        print(f"| {threads} | {machine} | {' | '.join(cells)} |", flush=True)


def in_turns_over_alone(context, backends, threads):
    cases, ratios = choose(None, "encoder", backends, {"threads": threads}, ()).cases, {}

    def block_and_loop(trial, worker):
        pass_s = rotation.steady[trial]["latency"]
        untimed, timed = contest.block(pass_s, contest.BLOCK_S, contest.LONGEST_BUDGET)
        blocks = worker.session.block(untimed, timed), worker.session.block(math.ceil(LOOP_S / pass_s), timed)
        first, last = (statistics.median(block["samples"]["latency"]) for block in blocks)
        ratios.setdefault(trial, []).append(first / last)

    with contextlib.ExitStack() as holds:
        context = holds.enter_context(context.holding(cases, print))
        trials = [holds.enter_context(context.trial(case, Path(case.name), lambda _: None)) for case in cases]
        rotation = holds.enter_context(Rotation())
        for trial in trials:
            rotation.admit(trial, trial.timed_worker(trial.launcher.allowance()))
        rotation.each(lambda _, worker: timing.get_ready(worker), trials)
        rotation.warm_up(1)
        for _ in range(ROUNDS):
            rotation.each(block_and_loop, trials)
    return [statistics.median(ratios[trial]) for trial in trials]


def latencies(backends, threads):
    with RunContext.open(prepared_cache()) as context:
        groups = [in_turns_over_alone(context, backends, threads) for _ in range(GROUPS)]
    for backend, ratios in zip(backends, zip(*groups, strict=True), strict=True):
        ratio, low, high = geometric_interval(ratios)
        print(f"{backend:12} threads={threads}  in turns over alone {ratio:.3f} ({low:.3f}–{high:.3f})", flush=True)


if __name__ == "__main__":
    options = arguments(__doc__, repeats=10, backends=["eager", "onnxruntime", "openvino"])
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if options.repeats:
            speed_up(1)
            print("| threads | machine | speed-ups | interval holds | interval | median time |")
            for threads in (1, usable_cores()):
                repeated(threads, options.repeats)
        for threads in () if options.repeats else (1, usable_cores()):
            latencies(options.backends, threads)
