"""A backend from a package of its own."""

import sys

import pytest
import tiny

SWEEP = [word for axis in "mnk" for word in ("--set", f"param.{axis}=3..4")]


@pytest.mark.parametrize("workload", ["dense.onnx", "zoo.py:mlp", "zoo.py:mixed", "zoo.py:recurrent", "gemm_sweep"])
def test_it_is_checked_and_timed_on_each_stored_bundle(user, workload):
    result = user.run("-w", workload, "-b", "numpy", *(SWEEP if workload == "gemm_sweep" else [])).ok()
    assert (result["compiler"]["name"], result["compiler"]["version"]) == ("numpy_compiler", "1.0")
    assert result["accuracy"]["error"] < 1e-6
    assert result["metrics"]["latency"]["value"] > 0


@pytest.mark.parametrize("workload", ["dense.onnx", "zoo.py:mlp"])
def test_its_wrong_answer_is_blamed_on_it(user, workload):
    result = user.run("-w", workload, "-b", "numpy", "--set", "opt.fault=scale").result()
    assert (result["status"], result["blame"]) == ("wrong", "compiler")


def test_a_new_interpreter_finds_it_and_so_do_its_new_children(user):
    done = user.cold.run(*tiny.DENSE, "--set", "opt.pause=0.001", python=sys.executable)
    assert done.ok()["compiler"]["location"] == str(tiny.SITE / "numpy_compiler")


def test_it_takes_no_target_unless_it_says_so(user):
    result = user.run(*tiny.DENSE, "--set", "target=sm_80").result()
    assert result["status"] == "unsupported" and "only for the device that it runs on" in result["reason"]
