"""The example suites are accepted in both sizes, and AITemplate's commands work against a stand-in for it."""

import os
import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"

# Runs what follows the image's name, with the mounted script at its place on this machine.
DOCKER = """#!/usr/bin/env bash
while [[ $1 != ait ]]; do [[ $1 == *:/ait_profile.py ]] && script=${1%:*}; shift; done
shift
exec "${@//\\/ait_profile.py/$script}"
"""
MODEL = """
class Model:
    def profile_with_tensors(self, inputs, outputs, num_iters, filename):
        open(filename, "w").write("{}")

    def benchmark_with_tensors(self, inputs, outputs, count):
        return 1.5
"""
BENCHMARK = """
import os, sys
from aitemplate.compiler import Model

def compile_module(name, batch, use_fp16_acc):
    os.makedirs(f"tmp/{name}_{batch}", exist_ok=True)
    if os.environ["LOGLEVEL"] == "DEBUG":
        open(f"tmp/{name}_{batch}/toposort_graph.txt", "w").write("graph")

if __name__ == "__main__":
    print(f"batch_size: {sys.argv[2]}, latency: {Model().benchmark_with_tensors([], [], count=3) * int(sys.argv[2])}")
"""


@pytest.mark.parametrize("name", ["tinygrad", "iree", "turbine", "aitemplate"])
def test_only_the_full_size_needs_a_gpu(regular, name):
    quick, full = (regular.jitlap("list", EXAMPLES / f"{name}.yaml", "--size", size).out for size in ("quick", "full"))
    needs_gpu = [" cuda " in listed or " rocm " in listed for listed in (quick, full)]
    assert " cpu " in quick
    assert needs_gpu == [False, True]


def test_aitemplates_side_keeps_its_latency_its_op_profile_and_its_graph(user):
    shutil.copytree(EXAMPLES, user.folder, dirs_exist_ok=True)
    user.write("bin/docker", DOCKER).chmod(0o755)
    user.write("AITemplate/examples/01_resnet-50/aitemplate/compiler.py", MODEL)
    user.write("AITemplate/examples/01_resnet-50/benchmark_ait.py", BENCHMARK)
    chosen = ("--size", "full", "-b", "aitemplate", "-k", "resnet50[batch=8]")
    env = {
        "PATH": f"{user.folder}/bin:{os.environ['PATH']}",
        "PYTHONPATH": f"{user.folder}/AITemplate/examples/01_resnet-50",
    }
    result = user.run("aitemplate.yaml", *chosen, env=env).ok()
    assert result["metrics"]["latency"]["value"] == pytest.approx(0.012)
    assert {Path(path).name for path in result["artifacts"]} == {"op_profile.json", "toposort_graph.txt"}
