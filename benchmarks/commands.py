"""Verdicts on a script of about a second, from `jitlap ab` and from hyperfine, beside a bursty neighbour.

The head does 5% more of the same work, or is the same. hyperfine has its defaults, and its verdict is
that of the ratio and the standard deviation that it prints.
"""

import argparse
import contextlib
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from verdicts_live import neighbour, python, show

from jitlap.host.machine import machine
from jitlap.report import words

SCRIPT = """
import sys
for _ in range(int(sys.argv[1])):
    sorted(str(number * 7919 % 10007) for number in range(12_000))
"""
LAPS = 300


def lines(extra):
    return [f"{sys.executable} -I -S script.py {LAPS * (100 + more) // 100}" for more in (0, extra)]


def jitlap(extra):
    start, (base, head) = time.monotonic(), lines(extra)
    record = python("jitlap", "ab", "--base", f"command={base}", "--head", f"command={head}", "--json", "-")
    return json.loads(record)["comparisons"][0]["verdict"], time.monotonic() - start


def hyperfine(extra):
    start = time.monotonic()
    subprocess.run(["hyperfine", "--export-json", "out.json", *lines(extra)], capture_output=True, check=True)
    base, head = json.loads(Path("out.json").read_bytes())["results"]
    ratio = head["mean"] / base["mean"]
    deviation = ratio * math.hypot(*(side["stddev"] / side["mean"] for side in (base, head)))
    return "unsure" if abs(ratio - 1) <= deviation else "slower" if ratio > 1 else "faster", time.monotonic() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--other-repeats", type=int, default=4, help="for identical code, and for hyperfine")
    options = parser.parse_args()
    print(words.machine(machine()))
    print("| machine | work | tool | verdicts | median time | |")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), neighbour(True):
        Path("script.py").write_text(SCRIPT)
        for tool, extra in ((jitlap, 5), (jitlap, 0), (hyperfine, 5), (hyperfine, 0)):
            repeats = options.repeats if (tool, extra) == (jitlap, 5) else options.other_repeats
            show("bursty", tool.__name__, f"+{extra}%", *zip(*(tool(extra) for _ in range(repeats)), strict=True))


if __name__ == "__main__":
    main()
