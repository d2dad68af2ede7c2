"""A backend from a package of its own, in every job."""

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


def test_ab_compares_two_of_its_settings(user):
    done = user.jitlap("ab", *tiny.DENSE, "--base", "opt.pause=0.001", "--head", "opt.pause=0.005")
    assert (done.status, done.comparison()["verdict"]) == (1, "slower")


def test_replay_shows_its_changed_kernel(user):
    assert "np.concatenate" in user.jitlap("replay", *tiny.DENSE, "--head", "opt.tile=4").out


def test_profile_has_its_kernels(user):
    done = user.jitlap("profile", *tiny.DENSE, "--set", "opt.pause=0.002")
    assert done.status == 0 and done.out.index("matmul") < done.out.index("tanh")


def test_bisect_finds_the_commit_that_changed_its_compiler(user):
    good = user.commit("start", tiny.compiler())
    bad = user.commit("tile", tiny.compiler(tile=4))
    user.commit("notes", {"notes.txt": ""})
    done = user.jitlap("bisect", *tiny.DENSE, "--good", good, "--bad", "HEAD", "--kernels")
    assert done.json["culprit"] == bad
