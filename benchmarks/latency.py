"""Latency through jitlap over that of a hand-written loop on the same compiler. The target is 0.98 to 1.02.

A jitlap worker and the hand-written script take turns in random order, the waiting one stopped. Each pair of fresh
processes gives one ratio: the median, over its rounds, of the ratio of the two blocks' medians.
"""

import math
import statistics
import tempfile
from pathlib import Path

from side_by_side import arguments, ask, by_hand, geometric_interval, take_turns

from jitlap.measure import timing
from jitlap.measure.context import RunContext, prepared_cache
from jitlap.pipeline.choice import choose
from jitlap.record.units import format_seconds

ROUNDS, BLOCK_S, LONGEST_S = 40, 0.03, 5


def pair(workload, start_script, backend, context, log, settings):
    (case,) = choose(None, workload, backend, {"threads": 1, **settings}, ()).cases
    with (
        context.trial(case, log, lambda _: None) as trial,
        trial.start_worker(trial.launcher.allowance(), None) as ours,
    ):
        ours.begin_compile()
        ours.finish_compile()
        timing.warm_up(ours, BLOCK_S, 0)

        def through_jitlap():
            return [ns / 1e9 for ns in ours.session.measure(BLOCK_S)["latency"]]

        count, block_s = len(first := through_jitlap()), sum(first)
        theirs, _ = start_script(backend, trial.facts.bundle.folder)
        ask(theirs, count * min(10, math.ceil(0.3 / block_s)))
        mine, plain = take_turns(ours, through_jitlap, theirs, count, min(ROUNDS, math.ceil(LONGEST_S / block_s)))
        theirs.communicate()
    return statistics.median(a / b for a, b in zip(mine, plain, strict=True)), statistics.median(plain)


def compare(workload, start_script, options, **settings):
    with tempfile.TemporaryDirectory() as folder, RunContext.open(prepared_cache()) as context:
        log = Path(folder) / "log"
        for backend in options.backends:
            pairs = [pair(workload, start_script, backend, context, log, settings) for _ in range(options.repeats)]
            ratios, latencies = zip(*pairs, strict=True)
            ratio, low, high = geometric_interval(ratios)
            latency = format_seconds(statistics.median(latencies))
            print(f"{backend:12} by hand {latency:>8}  ratio {ratio:.3f} ({low:.3f}–{high:.3f})", flush=True)


if __name__ == "__main__":
    compare("encoder", lambda backend, bundle: by_hand(backend, "encoder", bundle), arguments(__doc__, repeats=10))
