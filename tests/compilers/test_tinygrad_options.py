"""tinygrad's options change what it runs, and its emulated tensor cores give right results."""

import pytest
from backends import TINYGRAD

pytestmark = list(TINYGRAD.marks)

ON = ("-b", "tinygrad", "--set", "threads=1")
GEMM = ("-w", "gemm", "--set", "param.m=16", "--set", "param.n=16", "--set", "param.k=16", "--set", "precision=fp16")
CORES = ("--set", "opt.DEV=PYTHON::METAL,PYTHON::sm_80,PYTHON::gfx1100", "--set", "expect_kernel=WMMA")
PADDED = ("-w", "gemm_sweep", "--set", "param.m=15..16", "--set", "param.n=15", "--set", "param.k=17")
PADDED += ("--set", "precision=fp16")


def test_only_with_the_jit_off_is_every_call_scheduled_again(regular):
    done = regular.run(*GEMM, *ON, "--set", "opt.JIT=0,1", "--set", "opt.DEBUG=1")
    assert "JIT captured" not in regular.log(done.ok("JIT=0"))
    assert "JIT captured" in regular.log(done.ok("JIT=1"))


def test_beam_search_times_candidates(regular):
    small = ("-w", "gemm", "--set", "param.m=4", "--set", "param.n=4", "--set", "param.k=4")
    case = regular.jitlap("replay", *small, *ON, "--head", "opt.BEAM=1", "--head", "opt.BEAM_DEBUG=1").case
    assert "BEAM_SEARCH: final" in regular.log(case["head"])
    assert "BEAM_SEARCH" not in regular.log(case["base"])


def test_winograd_changes_the_kernels_of_a_convolution(regular):
    conv = ("-w", "ops", "--set", "param.op=conv", "--set", "param.side=128")
    case = regular.jitlap("replay", *conv, *ON, "--head", "opt.WINO=1").case
    assert case["verdict"] == "changed"
    assert case["added"]
    assert (case["head"]["status"], case["head"]["warnings"]) == ("ok", [])


def test_an_option_with_nothing_to_act_on_gets_a_warning(regular):
    warnings = regular.run(*GEMM, *ON, "--set", "opt.WINO=1", "--set", "opt.tf32=true").ok()["warnings"]
    assert {"WINO", "opt.tf32"} <= {warning.partition(" had no effect")[0] for warning in warnings}


@pytest.mark.parametrize("shapes", [GEMM, (*PADDED, "--set", "opt.TC_OPT=2")], ids=["whole", "padded"])
def test_emulated_tensor_cores_are_used_and_right(regular, shapes):
    done = regular.run(*shapes, *ON, *CORES)
    for chip in ("METAL", "sm_80", "gfx1100"):
        device = done.ok(chip)["device"]
        assert (device["name"], device["is_emulated"]) == (f"tinygrad's emulator of {chip}", True)


def test_a_product_that_misses_the_tensor_cores_fails_its_expectation(regular):
    result = regular.run(*GEMM, *ON, "--set", "opt.DEV=PYTHON::sm_80", "--set", "opt.TC=0", *CORES[2:]).result()
    assert result["status"] == "failed"
    assert "matches 'WMMA'" in result["reason"]


def test_dev_cannot_name_another_device_than_the_cases(regular):
    result = regular.run(*GEMM, *ON, "--set", "device=cuda", "--set", "opt.DEV=CPU").result()
    assert result["status"] == "failed"
    assert "DEV=CPU is not the case's device" in result["reason"]


UPLOADS = """
import os
from jitlap.backends.tinygrad import adapter, devices
os.environ |= {"DEV": "CPU", "CC": adapter._clang()}
import numpy as np, tinygrad as tiny
for kind in ("bool", "uint8", "int32", "int64", "float16", "float32", "float64"):
    given = (np.arange(24).reshape(2, 3, 4) % 7).astype(kind)
    for array in (given, given.T, given[:, ::2], np.broadcast_to(given[0], (5, 3, 4))):
        before = tiny.GlobalCounters.kernel_count
        tensor = devices.filled(tiny, tiny.Device["CPU"], array)
        assert tiny.GlobalCounters.kernel_count == before, "a copy was scheduled"
        np.testing.assert_array_equal(tensor.numpy(), array, strict=True)
"""


def test_an_input_of_any_type_and_layout_reaches_the_cpu_with_no_copy_scheduled(user):
    user.python(UPLOADS)
