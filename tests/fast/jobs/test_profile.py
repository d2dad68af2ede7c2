"""Where the time of a call goes."""

import json
from pathlib import Path

import pytest
import tiny

import jitlap


def test_the_python_function_ranks_the_kernels_and_writes_a_trace(user, monkeypatch):
    monkeypatch.chdir(user.folder)
    (case,) = jitlap.profile(workloads="dense.onnx", backends="numpy", settings={"opt.pause": 0.01}).cases
    assert [op.name for op in case.ops] == ["matmul", "tanh"]
    assert case.ops[0].seconds >= 0.01
    events = json.loads(Path(case.trace).read_bytes())["traceEvents"]
    assert {"matmul", "tanh"} <= {event["name"] for event in events}


def test_stages_count_by_their_calls_in_one_pass(user):
    done = user.jitlap("profile", "-w", "zoo.py:recurrent", "-b", "numpy")
    assert sum(op["calls"] for op in done.case["ops"] if op["name"] == "tanh") == 1 + 4
    assert done.status == 0 and "tanh" in done.out


def test_a_command_cannot_be_profiled(user):
    done = user.jitlap("profile", "--command", "touch ran")
    assert (done.status, done.case["result"]["status"]) == (3, "unsupported")
    assert not (user.folder / "ran").exists()


def test_a_backend_with_no_profiler_says_so(user):
    result = user.jitlap("profile", *tiny.DENSE, "--set", "opt.fault=unprofiled").case["result"]
    assert (result["status"], result["reason"]) == ("unsupported", "this backend has no profiler")


@pytest.mark.needs("cc")
def test_each_op_is_held_against_the_peaks_of_the_cpu_which_are_measured_once(user):
    first, second = (user.jitlap("profile", *tiny.DENSE, "--set", "opt.pause=0.01") for _ in range(2))
    assert "measuring the device's peaks" not in second.err and first.case["peaks"] == second.case["peaks"]
    product = first.case["ops"][0]
    assert product["flops"] > 0 and 0 < product["least_seconds"] < product["seconds"]
    assert "to win, at 0% of the peak" in first.out
