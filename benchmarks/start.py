"""What a first run costs, from an empty cache.

Eight small models on eager and ONNX Runtime stand beside a script that exports, checks and times them for 2 s each.
Then 200 ONNX files of one op each run on ONNX Runtime.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnx
from onnx import TensorProto, helper
from side_by_side import arguments

MODELS = """
import torch
from torch import nn

class Last(nn.Module):
    def __init__(self, rnn):
        super().__init__()
        self.rnn = rnn

    def forward(self, x):
        return self.rnn(x)[0][-1]

def mlp(): return nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 10)), (torch.randn(32, 256),)
def gated(): return nn.Sequential(nn.Linear(256, 512), nn.GLU(), nn.LayerNorm(256)), (torch.randn(64, 256),)
def conv(): return nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU()), (torch.randn(1, 3, 64, 64),)
def pool(): return nn.Sequential(nn.Conv2d(8, 8, 3, groups=8), nn.MaxPool2d(2)), (torch.randn(1, 8, 64, 64),)
def audio(): return nn.Sequential(nn.Conv1d(16, 32, 5), nn.GELU(), nn.Conv1d(32, 8, 1)), (torch.randn(1, 16, 1024),)
def embed(): return nn.Sequential(nn.Embedding(1000, 128), nn.Linear(128, 128)), (torch.randint(1000, (8, 32)),)
def attend(): return nn.TransformerEncoderLayer(64, 4, 128, batch_first=True), (torch.randn(2, 32, 64),)
def lstm(): return Last(nn.LSTM(32, 64)), (torch.randn(8, 4, 32),)
"""
NAMES = ["mlp", "gated", "conv", "pool", "audio", "embed", "attend", "lstm"]
SCRIPT = """
import statistics, sys, time
import numpy, onnxruntime, torch
import models

def latency(call):
    for _ in range(10):
        call()
    times, end = [], time.perf_counter() + 2
    while (start := time.perf_counter()) < end:
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)

torch.set_grad_enabled(False)
for name in sys.argv[1:]:
    model, inputs = getattr(models, name)()
    torch.onnx.export(model.eval(), inputs, "model.onnx", dynamo=True, verbose=False)
    session = onnxruntime.InferenceSession("model.onnx")
    feed = {given.name: tensor.numpy() for given, tensor in zip(session.get_inputs(), inputs)}
    numpy.testing.assert_allclose(session.run(None, feed)[0], model(*inputs), rtol=1e-3, atol=1e-4)
    print(name, latency(lambda: model(*inputs)) / latency(lambda: session.run(None, feed)))
"""
OPS = ["Relu", "Sigmoid", "Tanh", "Abs", "Neg", "Exp", "Sin", "Cos", "Softmax", "Erf"]
FILES = 200


def seconds(*command):
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | {"JITLAP_CACHE": cache, "ORT_DISABLE_TELEMETRY": "1", "CI": "true"}
        start = time.perf_counter()
        done = subprocess.run([sys.executable, *command], env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return time.perf_counter() - start


def jitlap(*given):
    took = seconds("-m", "jitlap", "run", *given, "--json", "out.json")
    results = json.loads(Path("out.json").read_bytes())["results"]
    assert all(result["status"] == "ok" for result in results)
    return took, results


def eight_models(repeats):
    Path("models.py").write_text(MODELS)
    Path("script.py").write_text(SCRIPT)
    cases = ("-w", ",".join(f"models.py:{name}" for name in NAMES), "-b", "eager,onnxruntime")
    rounds = [
        (seconds("script.py", *NAMES), jitlap(*cases, "--budget", "2s")[0], jitlap(*cases)[0]) for _ in range(repeats)
    ]
    script, *ours = zip(*rounds, strict=True)
    print(f"8 models: the script takes {statistics.median(script):.0f} s")
    for how, own in zip(("with --budget 2s", "by default"), ours, strict=True):
        ratios = sorted(map(float.__truediv__, own, script))
        spread = f"{statistics.median(ratios):.2f} times that ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        print(f"  jitlap takes {statistics.median(own):.0f} s {how}, {spread}", flush=True)


def one_op_files(repeats):
    for index in range(FILES):
        x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [4, 8 + index]) for name in "xy")
        graph = helper.make_graph([helper.make_node(OPS[index % len(OPS)], ["x"], ["y"])], "op", [x], [y])
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), f"{index}.onnx")
    costs = []
    for _ in range(repeats):
        took, results = jitlap("-w", ",".join(f"{index}.onnx" for index in range(FILES)), "-b", "onnxruntime")
        costs.append((took - sum(sum(result["metrics"]["latency"]["samples"][0]) for result in results)) / FILES)
    spread = f"{min(costs):.2f} to {max(costs):.2f}"
    print(f"{FILES} ONNX files: {statistics.median(costs):.2f} s each beyond their timed calls ({spread})")


if __name__ == "__main__":
    repeats = arguments(__doc__, repeats=3).repeats
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        eight_models(repeats)
        one_op_files(repeats)
