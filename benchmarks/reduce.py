"""Reduces faults that are planted at seeded places in three models, and one of them beside Polygraphy.

A third of the faults show only when their node is fused with its reader. Bundles are warm, and times are of whole
commands. Polygraphy's check is a script that holds the faulty runtime against a sound one, on seeded inputs.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnx
import planted_faults

from jitlap.backends.common.onnx_file import layer_of
from jitlap.bundle.cache import Cache

MODELS = {"resnet50": "resnet50", "bert": "bert", "gpt2": "hf:openai-community/gpt2"}
KINDS = ("Conv", "MatMul", "Gemm", "Add", "Relu", "Softmax", "LayerNormalization", "Gelu", "Mul", "Tanh")


def jitlap(*arguments):
    start, variables = time.monotonic(), os.environ | {"PYTHONPATH": os.getcwd()}
    done = subprocess.run(
        [sys.executable, "-m", "jitlap", *arguments, "-b", "planted", "--json", "-"],
        capture_output=True,
        text=True,
        env=variables,
    )
    assert done.stdout, done.stderr
    return json.loads(done.stdout), time.monotonic() - start


def graph_of(workload):
    (result,) = jitlap("run", "-w", workload, "--budget", "1ms", "--only-time")[0]["results"]
    assert result["status"] == "ok", result["reason"]
    return Cache.from_environment().root / "bundles" / result["bundle"] / "onnx" / "main.onnx"


def places(path, count):
    """Each is a node, and whether its fault needs fusion."""
    graph, draw = onnx.load(path, load_external_data=False).graph, random.Random(0)
    floats = {value.name for value in graph.value_info if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT}
    nodes = [node for node in graph.node if node.op_type in KINDS and node.output[0] in floats]
    fusable = [node for node in nodes if sum(node.output[0] in other.input for other in graph.node) == 1]
    return [(draw.choice(fusable if at % 3 == 2 else nodes), at % 3 == 2) for at in range(count)]


def reduced(workload, node, fused=False):
    settings = ("--set", f"opt.node={node.name}", "--set", f"opt.fused={fused}")
    record, seconds = jitlap("reduce", "-w", workload, *settings)
    return record["cases"][0], seconds


def planted(name, count):
    workload = MODELS[name]
    small = innocent = unseen = 0
    candidates = []
    for node, fused in places(graph_of(workload), count):
        case, _ = reduced(workload, node, fused)
        is_guilty = any((op["name"], op["layer"]) == (node.op_type, layer_of(node)) for op in case["ops"])
        small += is_guilty and len(case["ops"]) <= 3
        innocent += bool(case["ops"]) and not is_guilty
        unseen += case["status"] == "ok"
        candidates.append(case["candidates"])
        print(node.name, fused, case["status"], [op["name"] for op in case["ops"]], case["reason"], file=sys.stderr)
    print(
        f"| {name} | {small} of {count} | {innocent} | {unseen} | {statistics.median(candidates):.0f}, at most "
        f"{max(candidates)} |",
        flush=True,
    )


def beside_polygraphy():
    path = graph_of("resnet50")
    ((node, _),) = places(path, 1)
    case, seconds = reduced("resnet50", node)
    print(f"jitlap      {len(case['ops'])} ops, {case['candidates']} candidates, {seconds:.0f} s")
    onnx.save(onnx.shape_inference.infer_shapes(onnx.load(path)), "whole.onnx")
    check = [sys.executable, "planted_faults.py", "polygraphy_debug.onnx", node.name]
    command = [Path(sys.executable).with_name("polygraphy"), "debug", "reduce", "whole.onnx", "-o", "reduced.onnx"]
    start = time.monotonic()
    printed = subprocess.run([*command, "--check", *check], capture_output=True, text=True, check=True).stdout
    theirs, ops = time.monotonic() - start, len(onnx.load("reduced.onnx").graph.node)
    print(f"Polygraphy  {ops} ops, {printed.count('RUNNING | Iteration')} candidates, {theirs:.0f} s")
    print(f"ratio of the times: {seconds / theirs:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=10, help="in each model")
    parser.add_argument("--models", nargs="*", default=list(MODELS))
    parser.add_argument("--no-polygraphy", action="store_true")
    options = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        shutil.copy(planted_faults.__file__, folder)
        (info := Path("planted-1.dist-info")).mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: planted\nVersion: 1\n")
        (info / "entry_points.txt").write_text(planted_faults.ENTRY_POINT)
        if options.models:
            print("| model | 3 ops or fewer, with the guilty one | only innocent ops | not wrong | candidates |")
        for name in options.models:
            planted(name, options.faults)
        if not options.no_polygraphy:
            beside_polygraphy()


if __name__ == "__main__":
    main()
