"""`changes` over a million results in SQLite, and over a tenth of that, beside asv's detector on the same series.

The targets are 30 s and 1 GB, and growth that is no worse than linear. Each run lands on one of three kinds of runner,
the noise has heavy tails, and a third of the series have one step of 3 to 20%.
"""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
from asv.step_detect import detect_steps
from side_by_side import command_cost, write_history

import jitlap
from jitlap.host.machine import machine
from jitlap.report import words


def history(count, commits):
    generator = np.random.default_rng(0)
    runners = generator.uniform(0, 0.3, (count, 3))[:, generator.choice(3, commits, p=[0.7, 0.2, 0.1])]
    values = np.exp(runners + 0.01 * generator.standard_t(3, (count, commits)))
    planted = {row: int(generator.integers(10, commits - 10)) for row in range(0, count, 3)}
    for row, at in planted.items():
        values[row, at:] *= generator.choice([1.03, 1.05, 1.1, 1.2]) ** generator.choice([-1, 1])
    return values.tolist(), planted


def score(reported, planted):
    right = len({row for row, at in reported if abs(planted.get(row, -99) - at) <= 3})
    return f"precision {right / max(len(reported), 1):.2f}, recall {right / len(planted):.2f}"


def measure(folder, count, commits):
    (values, planted), db, answer = history(count, commits), folder / f"{count}x{commits}.db", folder / "answer.json"
    jitlap.import_files(write_history(folder / "table.csv", values), db=db)
    seconds, memory = command_cost("changes", "--db", db, "--json", answer)
    changes = [change for change in json.loads(answer.read_bytes())["changes"] if change["state"] != "suspected"]
    ours = [(int(change["case"].split()[1]), int(change["commit"][:7])) for change in changes]
    start = time.perf_counter()
    theirs = [(row, step[0]) for row, series in enumerate(values) for step in detect_steps(series)[1:]]
    other = time.perf_counter() - start
    print(
        f"{count:,} series of {commits}: {seconds:.1f} s, {memory / 1e6:.0f} MB, {score(ours, planted)}; "
        f"asv's detector alone {other:.1f} s, {score(theirs, planted)}; ratio {seconds / other:.2f}",
        flush=True,
    )


if __name__ == "__main__":
    print(words.machine(machine()), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for size in [(200, 500), (2000, 50), (2000, 500)]:
            measure(Path(scratch), *size)
