"""Time per token through jitlap over that of a hand-written decode loop, and the worker's copies of the weights.

The targets are a ratio of at most 1.1, and one copy. Both sides generate the same tokens with GPT-2 on one thread, and
take turns. Each pair of fresh processes gives one ratio, the median of its rounds'. The sides start first in turn,
because a token is bound by memory, and on a virtual machine the process that allocates first can be a tenth slower.

The copies are the worker's resident memory, less that of a worker with a model of 2 MB, over the size of the weights.
"""

import contextlib
import os
import statistics
import tempfile
from pathlib import Path

import psutil
from side_by_side import arguments, by_hand, geometric_interval, take_turns

from jitlap.measure import timing
from jitlap.measure.context import RunContext, prepared_cache
from jitlap.pipeline.choice import choose
from jitlap.record.units import format_bytes, format_seconds

ROUNDS, TOKENS_A_TURN = 8, 4
SESSION = "jitlap.worker.session:Session"


@contextlib.contextmanager
def warm_worker(context, workload, backend, folder):
    (case,) = choose(None, workload, backend, {"threads": 1}, ()).cases
    (store := folder / workload).mkdir(exist_ok=True)
    with (
        context.trial(case, folder / "log", lambda _: None) as trial,
        trial.start_worker(trial.launcher.allowance(), store) as worker,
    ):
        worker.begin_compile()
        worker.finish_compile()
        timing.warm_up(worker, 1, 0)
        yield worker


def resident():
    """Of the one worker that is running."""
    (worker,) = (child for child in psutil.Process().children(recursive=True) if child.cmdline()[2:3] == [SESSION])
    return worker.memory_info().rss


def pair(context, backend, folder, earlier):
    """With the bundle of an `earlier` pair, the script starts first."""

    def script(bundle):
        return by_hand(backend, bundle.recipe.params["model"], bundle.folder, script="decode_by_hand.py")

    def through_jitlap():
        block = ours.session.block(untimed=0, passes=TOKENS_A_TURN)
        return [ns / 1e9 for ns in block["samples"]["latency"]]

    started = earlier and script(earlier)
    with warm_worker(context, "gpt2", backend, folder) as ours:
        theirs, tokens = started or script(ours.facts.bundle)
        assert tokens == ours.session.program.text(), "the two sides generate other tokens"
        mine, plain = take_turns(ours, through_jitlap, theirs, TOKENS_A_TURN, ROUNDS)
        memory = resident(), psutil.Process(theirs.pid).memory_info().rss
        theirs.communicate()
    ratio = statistics.median(a / b for a, b in zip(mine, plain, strict=True))
    return ours.facts.bundle, (ratio, statistics.median(plain), *memory)


def measure(context, backend, pairs, folder):
    os.environ["BY_HAND_CACHE"] = str(folder)
    with warm_worker(context, "encoder", backend, folder):
        bare, bundle, rows = resident(), None, []
    for index in range(pairs):
        bundle, row = pair(context, backend, folder, bundle if index % 2 else None)
        rows.append(row)
    ratios, *others = zip(*rows, strict=True)
    (ratio, low, high), (latency, held, held_by_hand) = geometric_interval(ratios), map(statistics.median, others)
    print(
        f"{backend:12} by hand {format_seconds(latency):>8}  ratio {ratio:.3f} ({low:.3f}–{high:.3f})  "
        f"memory {format_bytes(held)}, by hand {format_bytes(held_by_hand)}  "
        f"copies {(held - bare) / bundle.weight_bytes:.2f}",
        flush=True,
    )


def main():
    options = arguments(__doc__, repeats=8)
    with RunContext.open(prepared_cache()) as context:
        for backend in options.backends:
            with tempfile.TemporaryDirectory() as folder:
                measure(context, backend, options.repeats, Path(folder))


if __name__ == "__main__":
    main()
