"""Holds the rule for quantised models to honest compilers and to planted faults, over seeds and depths.

The models are seeded stacks of convolutions or products, which ONNX Runtime's tools quantise. Each fault is in the
weight of one layer in the middle.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
import misquantised
import quantised_files

KINDS = (("QDQ", "Conv"), ("QDQ", "MatMul"), ("dynamic", "MatMul"))


def results(files, *arguments, **variables):
    command = [sys.executable, "-m", "jitlap", "run", "-w", ",".join(files), "--budget", "1ms", "--only-time"]
    done = subprocess.run(
        [*command, "--set", "threads=1", *arguments, "--json", "-"], env=os.environ | variables, capture_output=True
    )
    return json.loads(done.stdout)["results"]


def share(some, status):
    for result in some:
        if result["status"] != status:
            print(result["case"], result["status"], result["reason"], file=sys.stderr)
    return f"{sum(result['status'] == status for result in some)} of {len(some)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--depths", type=int, nargs="*", default=[2, 8, 32])
    options = parser.parse_args()
    print("| layers | honest: ok | nearest to the limit | faults: wrong | of those, only layer by layer |")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        variables = misquantised.install(folder)
        for depth in options.depths:
            files = [
                quantised_files.write(Path(f"{form}-{kind}-{depth}-{seed}.onnx"), form, kind, depth, seed)
                for seed in range(options.seeds)
                for form, kind in KINDS
            ]
            honest = results(files, "-b", "onnxruntime,openvino") + results(files[:2], "-b", "iree,tinygrad")
            judged = (own for result in honest if result["accuracy"] for own in result["accuracy"]["outputs"])
            nearest = max(own["error"] / own["limit"] for own in judged)
            faults = ("-b", "misquantised", "--set", "opt.fault=zero_point,scale,axis")
            faulty = results([name for name in files if name.startswith("QDQ")], *faults, **variables)
            hidden = sum("each layer" in (result["reason"] or "") for result in faulty)
            print(
                f"| {depth} | {share(honest, 'ok')} | {nearest:.2f} | {share(faulty, 'wrong')} | {hidden} |", flush=True
            )


if __name__ == "__main__":
    main()
