"""Time per token through jitlap over that of a hand-written decode loop, and the worker's copies of the weights.

The targets are a ratio of at most 1.1, and one copy. Both sides generate the same tokens with GPT-2 on one thread, and
take turns, each round giving one ratio. The copies are the worker's resident memory after the rounds, less that of
a worker with a two-layer model of no size to speak of, over the size of the weights.
"""

import contextlib
import statistics
import tempfile
from pathlib import Path

import psutil
from side_by_side import arguments, by_hand, geometric_interval, take_turns

from jitlap.api import job
from jitlap.api.choice import choose
from jitlap.record.units import format_bytes, format_seconds
from jitlap.runner import timing
from jitlap.runner.bench import Bench

TOKENS_A_TURN = 5
SESSION = "jitlap.worker.session:Session"


@contextlib.contextmanager
def warm_worker(bench, workload, backend, log):
    (case,) = choose(None, workload, backend, {"threads": 1}, ()).cases
    with bench.trial(case, log, lambda _: None) as trial, trial.start_worker(trial.launcher.allowance(), None) as one:
        one.begin_compile()
        one.finish_compile()
        timing.warm_up(one, 1, 0)
        yield one


def resident():
    """Of the one worker that is running."""
    (worker,) = (one for one in psutil.Process().children(recursive=True) if one.cmdline()[2:3] == [SESSION])
    return worker.memory_info().rss


def measure(bench, backend, rounds, log):
    with warm_worker(bench, "encoder", backend, log):
        bare = resident()
    with warm_worker(bench, "gpt2", backend, log) as ours:
        bundle = ours.facts.bundle
        theirs, tokens = by_hand(backend, bundle.recipe.params["model"], bundle.folder, "decode_by_hand.py")
        assert tokens == ours.child.ask("text"), "the two sides generate other tokens"

        def through_jitlap():
            block = ours.child.ask("block", untimed=0, passes=TOKENS_A_TURN, cpu=None)
            return [ns / 1e9 for ns in block["samples"]["latency"]]

        mine, plain = take_turns(ours, through_jitlap, theirs, TOKENS_A_TURN, rounds)
        held, held_by_hand = resident(), psutil.Process(theirs.pid).memory_info().rss
        theirs.communicate()
    ratio, low, high = geometric_interval([a / b for a, b in zip(mine, plain, strict=True)])
    print(
        f"{backend:12} by hand {format_seconds(statistics.median(plain)):>8}  ratio {ratio:.3f} ({low:.3f}–{high:.3f})  "
        f"memory {format_bytes(held)}, by hand {format_bytes(held_by_hand)}  "
        f"copies {(held - bare) / bundle.weight_bytes:.2f}",
        flush=True,
    )


def main():
    options = arguments(__doc__, repeats=30)
    with tempfile.TemporaryDirectory() as folder, Bench.open(job.cache()) as bench:
        for backend in options.backends:
            measure(bench, backend, options.repeats, Path(folder) / "log")


if __name__ == "__main__":
    main()
