"""The history with a million results in SQLite, and the import of large logs.

The targets are 20,000 results stored a second, one series read in 50 ms, and a log of 200 MB read at 20 MB/s in 300 MB.
Each is also given over the plainest way to do the same: the sqlite3 module, or a loop over the lines with one pattern.
"""

import random
import re
import sqlite3
import statistics
import tempfile
import time
from pathlib import Path

from side_by_side import command_cost, write_history

import jitlap
from jitlap.host.machine import machine
from jitlap.report import words

SERIES, COMMITS, LOG_BYTES = 2000, 500, 200_000_000
STAMP = "2026-02-03T04:05:06.1234567Z"
LOGS = {
    "LLaMA": lambda n, x: (
        f"enqueue in {x:6.2f} ms\ntotal {9 * x:6.2f} ms, {99 / x:.2f} tok/s, 700.00 GB/s, param 670.00 GB/s\n"
    ),
    "DEBUG=2": lambda n, x: (
        f"*** METAL {n:6} r_{n % 300}_4_8{'':20} arg  3 mem 0.01 GB tm {x:9.2f}us/  9.00ms (  12 GFLOPS  40|90  GB/s)\n"
    ),
    "AITemplate": lambda n, x: f"batch_size: {n % 8 + 1}, seq_length: 64, latency: {x}\n",
    "a CI job": lambda n, x: (
        f"{STAMP} \x1b[32mcompiling module {n}\x1b[0m\n" if n % 50 else f"{STAMP} ran model in {x:.2f} ms\n"
    ),
}


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def store(folder):
    generator, count = random.Random(0), SERIES * COMMITS
    values = [[generator.uniform(1, 2) for _ in range(COMMITS)] for _ in range(SERIES)]
    seconds, memory = command_cost("import", write_history(folder / "t.csv", values), "--db", db := folder / "h.db")
    with sqlite3.connect(folder / "plain.db") as plain:
        plain.execute("CREATE TABLE results (run, name, value)")
        plain.execute("CREATE INDEX by_name ON results (name)")
        rows = ((run, f"case {case}", values[case][run]) for run in range(COMMITS) for case in range(SERIES))
        bare = timed(lambda: (plain.executemany("INSERT INTO results VALUES (?, ?, ?)", rows), plain.commit()))
    print(
        f"import of {count:,} results: {count / seconds:,.0f} a second, {seconds / bare:.1f} times sqlite3's time, "
        f"{memory / 1e6:.0f} MB of memory, {db.stat().st_size / 1e6:.0f} MB on disk"
    )
    ours, theirs = [], []
    for name in (f"case {case}" for case in generator.sample(range(SERIES), 20)):
        assert len(jitlap.rows(db=db, keywords=f"^case {generator.randrange(SERIES)}$")) == COMMITS
        ours.append(timed(lambda name=name: jitlap.rows(db=db, keywords=f"^{name}$")))
        theirs.append(timed(lambda name=name: plain.execute("SELECT * FROM results WHERE name = ?", [name]).fetchall()))
    middle, bare = statistics.median(ours), statistics.median(theirs)
    print(f"one series: {middle * 1000:.0f} ms, at most {max(ours) * 1000:.0f}, {middle / bare:.0f} times sqlite3's")


def logs(folder):
    generator, path, number = random.Random(0), folder / "big.log", re.compile(r"([\d.]+) ?[mu]?s?\b")
    for name, line in LOGS.items():
        with path.open("w") as file:
            while file.tell() < LOG_BYTES:
                file.writelines(line(n, generator.uniform(1, 9)) for n in range(3000))
        seconds, memory = command_cost("import", path, "--db", folder / "logs.db")
        with path.open() as file:
            bare = timed(lambda file=file: sum(1 for text in file if number.search(text)))
        rate = LOG_BYTES / seconds / 1e6
        print(f"{name}: {rate:.0f} MB/s, {seconds / bare:.1f} times the loop's time, {memory / 1e6:.0f} MB")


if __name__ == "__main__":
    print(words.machine(machine()), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        logs(Path(scratch))
        store(Path(scratch))
