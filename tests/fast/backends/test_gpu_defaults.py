"""What holds on a GPU or a Mac, as far as it shows without one."""

import os
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from jitlap.analysis.kernels.kernel_diff import difference
from jitlap.backends.common import stablehlo
from jitlap.backends.pytorch import inductor_wrapper
from jitlap.children import environment, process
from jitlap.record.kernels import Capture
from jitlap.worker.backend import Backend, Setup
from jitlap.worker.kernels import Collection

WRAPPER = """
mps_lib_0 = compile_mps_shader("kernel void generated_kernel() {out[0] = in[0] + 1;}")

def call(args):
    arg0_1, = args
    assert_size_stride(arg0_1, (4,), (1,))
    buf0 = empty_strided((4,), (1,), device="mps", dtype=torch.float32)
    mps_lib_0.generated_kernel(buf0, arg0_1, threads=[4])
    return (buf0,)
"""


def captured(source):
    (launches := Collection()).add(inductor_wrapper.launches(source))
    return Capture(kernels=launches.kernels, nodes=launches.nodes)


@pytest.mark.parametrize("source", [WRAPPER, WRAPPER.replace("mps_lib_0.generated_kernel", "launch_somehow")])
def test_a_launch_whose_code_is_not_known_is_never_the_same(source):
    explanation = difference(captured(source), captured(source))
    assert explanation.verdict == "unsure" and "cannot see the code" in explanation.reason


def test_an_edit_to_such_a_launch_is_still_a_change():
    assert difference(captured(WRAPPER), captured(WRAPPER.replace("+ 1", "+ 2"))).verdict == "changed"


def test_xla_and_inductor_autotune_on_a_gpu_by_default():
    setups = (("cpu", {}), ("cuda:1", {}), ("rocm", {}), ("cuda", {"xla_gpu_autotune_level": 0}))
    tunes = [stablehlo.autotunes(Setup(device, "fp32", 1, options, Path())) for device, options in setups]
    assert tunes == [False, True, True, False]
    off = dict.fromkeys(("max_autotune", "max_autotune_gemm", "max_autotune_pointwise", "coordinate_descent_tuning"))
    config = SimpleNamespace(**off, shape_padding=True, triton=SimpleNamespace(autotune_pointwise=True))
    assert (inductor_wrapper.autotunes(config), inductor_wrapper.autotunes(config, uses_triton=True)) == (False, True)


@pytest.mark.parametrize(
    ("options", "is_cancelled"),
    [
        ({}, True),
        ({"tf32": False}, True),
        ({"tf32": True}, False),
        ({"backends.cuda.matmul.allow_tf32": "true"}, False),
        ({"backends.cuda.matmul.fp32_precision": "tf32"}, False),
    ],
)
def test_tf32_is_cancelled_unless_an_option_names_it(monkeypatch, options, is_cancelled):
    monkeypatch.setattr(os, "environ", {})
    setup = Setup("cuda", "fp32", 1, options, Path())
    Backend.settle_tf32(SimpleNamespace(setup=setup, options=dict(options)))
    assert ("NVIDIA_TF32_OVERRIDE" in os.environ) == is_cancelled


def test_a_gpus_variables_are_named_when_they_are_withheld(monkeypatch):
    tuning, others = ("CUDA_LAUNCH_BLOCKING", "PYTORCH_CUDA_ALLOC_CONF"), ("CUDA_VISIBLE_DEVICES", "CUDA_VERSION")
    for name in (*tuning, *others):
        monkeypatch.setenv(name, "1")
    assert set(environment.withheld([])) & {*tuning, *others} == set(tuning)


def test_a_process_whose_shared_pages_cannot_be_read_still_counts(monkeypatch):
    def refuse(_):
        raise psutil.AccessDenied

    monkeypatch.setattr(psutil.Process, "memory_full_info", refuse)
    assert process._proportional_memory(psutil.Process()) > 1 << 20
