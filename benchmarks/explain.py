"""How often `jitlap ab --explain` ranks the slowed kernel first, on a quiet machine and beside a bursty neighbour.

A copy of tinygrad gets two edits at once. One stops vectorising sums over 384 values, which slows one large and one
small kernel. The other adds a harmless statement to every kernel, so that all five change.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

from verdicts_live import neighbour

import jitlap
from jitlap.host.machine import machine
from jitlap.report import words

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
import planted

SLOWED = "r_32_512_384"
HARMLESS = """
_render = ClangRenderer.render
ClangRenderer.render = lambda self, uops: _render(self, uops).replace("\\n}", "\\n  (void)0;\\n}")
"""


def commit():
    identity = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com", "-c", "commit.gpgsign=false")
    for arguments in (["init", "-q"], ["add", "tinygrad"], [*identity, "commit", "-qm", "tinygrad"]):
        subprocess.run(["git", *arguments], check=True)


def explain():
    case = {"workloads": "products.onnx", "backends": "tinygrad", "settings": {"threads": 1}}
    (sides,) = jitlap.ab(**case, base={"git": "HEAD~"}, head={"git": "HEAD"}, explain=True).cases
    return sides.kernels.changes if sides.kernels else []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    print(words.machine(machine()))
    print("| machine | kernels changed | slowed kernel first | its loss over the next one's, at the least |")
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(folder := Path(name)):
        planted.write_model(folder / "products.onnx")
        planted.copy_tinygrad(folder)
        commit()
        planted.plant(folder)
        with (folder / "tinygrad" / "renderer" / "cstyle.py").open("a") as file:
            file.write(HARMLESS)
        commit()
        for condition in ("quiet", "bursty"):
            with neighbour(condition == "bursty"):
                runs = [explain() for _ in range(repeats)]
            right = [changes for changes in runs if changes and changes[0].head == SLOWED]
            losses = [[abs(change.head_seconds - change.base_seconds) for change in changes] for changes in right]
            lead = min((first / second for first, second, *_ in losses), default=0)
            print(f"| {condition} | {max(map(len, runs))} | {len(right)} of {repeats} | {lead:.0f}× |", flush=True)


if __name__ == "__main__":
    main()
