import in_process
import numpy as np
import openvino
import pytest
from backends import QUICK

HINT = "INFERENCE_PRECISION_HINT"
ROUNDOFF = {"fp16": 2**-11, "bf16": 2**-8}
CPU_HAS = {name.lower() for name in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")}


@pytest.mark.parametrize("backend", QUICK)
@pytest.mark.parametrize("precision", ROUNDOFF)
def test_half_precision_works_wherever_the_compiler_has_it(regular, backend, precision):
    result = regular.run("-w", "zoo.py:mixed", "-b", backend, "--set", f"precision={precision}").result()
    lacks = (backend, precision) == ("onnxruntime", "bf16") or (backend == "openvino" and precision not in CPU_HAS)
    if lacks and result["status"] != "ok":
        assert result["status"] == "unsupported"
        assert precision in result["reason"]
        assert result["metrics"] == {}
    else:
        assert result["status"] == "ok", result["reason"]
        assert ROUNDOFF[precision] / 10 < result["accuracy"]["error"] < 4 * ROUNDOFF[precision]


def test_a_buffer_that_is_a_view_is_exported_at_half_precision(regular):
    model = """
import torch
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.rand(4).view(1, 4))
    def forward(self, x):
        return x * self.scale
def build():
    return Model(), (torch.randn(2, 4),)
"""
    regular.write("views.py", model)
    result = regular.run("-w", "views.py:build", "-b", "onnxruntime", "--set", "precision=fp16").ok()
    assert result["accuracy"]["error"] < 4 * ROUNDOFF["fp16"]


@pytest.mark.needs("g++")
def test_inductor_runs_bf16(regular):
    result = regular.run("-w", "zoo.py:mlp", "-b", "inductor", "--set", "precision=bf16").ok()
    assert ROUNDOFF["bf16"] / 10 < result["accuracy"]["error"] < 4 * ROUNDOFF["bf16"]


def test_openvino_computes_in_fp32_unless_told_otherwise_and_then_it_is_wrong(regular):
    arguments = ("-w", "zoo.py:mlp", "-b", "openvino")
    plain = regular.run(*arguments).ok()
    hinted = regular.run(*arguments, "--set", f"opt.{HINT}=bf16").result()
    assert [result["compiler"]["options"][HINT] for result in (plain, hinted)] == ["f32", "bf16"]
    assert plain["accuracy"]["error"] < 1e-6

    # A CPU without bf16 emulates it or ignores the hint, so OpenVINO is asked here, without jitlap, what it does.
    bundle = regular.bundle(plain)
    model = openvino.Core().compile_model(bundle / "onnx" / "main.onnx", "CPU", {HINT: "bf16"})
    output, right = model(np.load(bundle / "inputs" / "main-0.npy"))[0], np.load(bundle / "reference" / "0-0.npy")
    is_rounded = np.linalg.norm(output - right) > 1e-4 * np.linalg.norm(right)
    assert is_rounded or "bf16" not in CPU_HAS
    assert (hinted["status"], hinted["blame"]) == (("wrong", "compiler") if is_rounded else ("ok", None))
    assert (hinted["accuracy"]["error"] > 1e-4) == is_rounded


COMPILING_ITSELF = """
import torch
from torch import nn
from torch.nn.attention.flex_attention import flex_attention


def cond():
    return lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), (torch.randn(4, 8),)


def flex():
    return lambda q: flex_attention(q, q, q), (torch.randn(1, 2, 16, 16),)


def script():
    return torch.jit.script(nn.Sequential(nn.Linear(8, 8), nn.Tanh())), (torch.randn(4, 8),)
"""


@pytest.mark.parametrize("function", ["cond", "flex", "script"])
def test_a_model_that_compiles_parts_of_itself_has_a_reference_in_fp64(user, function):
    user.write("compiling.py", COMPILING_ITSELF)
    built = in_process.bundle(user.folder, f"compiling.py:{function}", "bf16")
    assert built.reference.precision == "fp64", built.notes
