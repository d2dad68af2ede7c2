"""jitlap beside optimum-benchmark: ResNet-50 in eager PyTorch with one thread, and 2 s of timed calls.

Each is a whole command with warm caches, and they take turns. What it costs is its time beyond the timed calls.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from side_by_side import arguments

OPTIMUM = """
import json, os
from huggingface_hub import try_to_load_from_cache
from optimum_benchmark import Benchmark, BenchmarkConfig, InferenceConfig, ProcessConfig, PyTorchConfig

if __name__ == "__main__":
    # By its name, it would ask the hub each time.
    folder = os.path.dirname(try_to_load_from_cache("microsoft/resnet-50", "config.json"))
    backend = PyTorchConfig(
        model=folder, task="image-classification", library="transformers", device="cpu",
        inter_op_num_threads=1, intra_op_num_threads=1,
    )
    shapes = {"batch_size": 1, "height": 224, "width": 224}
    scenario = InferenceConfig(duration=2, iterations=5, warmup_runs=5, memory=True, input_shapes=shapes)
    report = Benchmark.launch(BenchmarkConfig("resnet50", backend, scenario, ProcessConfig()))
    json.dump(report.forward.latency.values, open("out.json", "w"))
"""


def timed(*command):
    start, variables = time.perf_counter(), os.environ | {"OMP_NUM_THREADS": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start, json.loads(Path("out.json").read_bytes())


def jitlap():
    seconds, record = timed(
        sys.executable, "-m", "jitlap", "run", "-w", "resnet50", "--set", "threads=1", "--json", "out.json"
    )
    return seconds, record["results"][0]["metrics"]["latency"]["samples"][0]


def optimum():
    Path("peer.py").write_text(OPTIMUM)
    return timed(Path(sys.prefix).with_name(".venv-optimum") / "bin/python", "peer.py")


def main():
    repeats, harnesses = arguments(__doc__, repeats=5).repeats, {"jitlap": jitlap, "optimum-benchmark": optimum}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for run in harnesses.values():
            run()
        os.environ["HF_HUB_OFFLINE"] = "1"  # so that neither waits for the network
        rounds = [{name: run() for name, run in harnesses.items()} for _ in range(repeats)]
    costs = {name: [timings[name][0] - sum(timings[name][1]) for timings in rounds] for name in harnesses}
    for name, own in costs.items():
        latency = statistics.median(statistics.median(timings[name][1]) for timings in rounds)
        spread = f"{min(own):.1f} to {max(own):.1f}"
        print(f"{name:18} costs {statistics.median(own):.1f} s ({spread}), and reports {1000 * latency:.0f} ms")
    print(f"ratio of the costs: {statistics.median(map(float.__truediv__, *costs.values())):.2f}")


if __name__ == "__main__":
    main()
