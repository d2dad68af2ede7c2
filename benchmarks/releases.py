"""Runs a small model on each compiler's releases of the last twelve months, and says what works on each.

Each is installed through the `pip` setting. A series is represented by its last patch, and the oldest that jitlap
supports is added. PyTorch is left out, since its releases take several gigabytes each: name one as `torch==2.9.1`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

RELEASES = {
    "tinygrad": "0.11.0 0.12.0 0.13.0 0.14.0",
    "jax": "0.7.0 0.8.3 0.9.2 0.10.2",
    "iree-base-compiler": "3.9.0 3.10.0 3.11.0 3.12.0 3.13.0 3.14.0",
    "onnxruntime": "1.23.2 1.24.4 1.25.1 1.26.0 1.27.0 1.28.0 1.29.0 1.30.0 1.31.1 1.32.0",
    "openvino": "2025.1.0 2025.4.1 2026.0.0 2026.1.0 2026.2.1 2026.3.1 2026.4.1 2026.5.1",
    "tensorflow-cpu": "2.20.0 2.21.0 2.22.1",
}
BACKENDS = {"jax": "jax,xla", "iree-base-compiler": "iree", "tensorflow-cpu": "tensorflow", "torch": "eager,inductor"}
MODEL = """
import torch
from torch import nn

def build():
    block = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(2), block), (torch.randn(1, 3, 6, 6),)
"""


def jitlap(home, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "jitlap", *arguments, "-w", f"{home}/model.py:build", "--json", "-"]
        unshared = os.environ | {"JITLAP_LOCKS": folder}  # no time is kept, so two may run at once
        done = subprocess.run(command, cwd=folder, env=unshared, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def rows(home, release):
    package, _, version = release.partition("==")
    pip = f"{release} iree-base-runtime=={version}" if package.startswith("iree") else release
    case = ["-b", BACKENDS.get(package, package), "--set", f"pip={pip}", "--set", "threads=1"]
    timed = jitlap(home, "run", *case, "--budget", "50ms")["results"]
    profiled = [own["result"] for own in jitlap(home, "profile", *case)["cases"]]
    captured = profiled  # a profile has the kernels too
    if any(result["status"] != "ok" for result in profiled):
        captured = [own["head"] for own in jitlap(home, "replay", *case, "--save", "own")["cases"]]
    for results in zip(timed, captured, profiled, strict=True):
        counted = "yes" if "kernel_count" in results[0]["metrics"] else "no"
        statuses = " | ".join(result["status"] for result in results)
        yield f"| {results[0]['settings']['backend']} | {version} | {statuses} | {counted} |"
        for reason in filter(None, [*(result["reason"] for result in results), *results[0]["warnings"]]):
            print(f"{release}: {reason}", file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="*", help="such as jax==0.7.0, or jax for all of its own")
    chosen = parser.parse_args().releases or list(RELEASES)
    releases = [f"{name}=={version}" for name in chosen for version in RELEASES.get(name, "").split()]
    releases += [name for name in chosen if name not in RELEASES]
    print("| backend | version | checks and times | kernels | profile | counts |")
    with tempfile.TemporaryDirectory() as home, ThreadPoolExecutor(2) as pool:
        Path(home, "model.py").write_text(MODEL)
        for lines in pool.map(lambda release: list(rows(home, release)), releases):
            print(*lines, sep="\n", flush=True)


if __name__ == "__main__":
    main()
