"""A/Bs of models. Each change is many times larger than any machine's noise."""

import contextlib
import shlex
import signal
import time

import numpy as np
import onnx
import onnx_files
import psutil
import pytest
import sabotage
from backends import INDUCTOR, TINYGRAD

WIDE = ("--margin", "40%")
BRIEF = ("--budget", "100ms")  # one pair of processes, where the verdict is not the point


@pytest.fixture
def user(user):
    onnx_files.dense(user.folder / "dense.onnx")
    return user


@pytest.fixture
def spoilt(user):
    """Compares a backend whose calls take 2 ms with the same backend under a fault."""
    env = sabotage.install(user)
    case = ("-w", "dense.onnx", "-b", "sabotage", "--set", "opt.pause=0.002", *WIDE)
    return lambda fault, *more: user.jitlap("ab", *case, "--head", f"opt.fault={fault}", *more, env=env)


def test_more_work_is_slower_and_the_printed_command_finds_it_again(user):
    done = user.jitlap(
        "ab", "-w", "dense.onnx", "--set", "threads=1", "--base", "param.batch=50", "--head", "param.batch=900"
    )
    row = done.comparison()
    assert (done.status, row["verdict"]) == (1, "slower")
    assert row["case"] == "dense.onnx[batch=50→900] onnxruntime cpu fp32 threads=1"
    assert 1 < row["low"] < row["ratio"] < row["high"]
    assert [row["metric"] for row in done.json["comparisons"]] == ["latency", "latency_tail", "peak_memory"]
    samples, rounds = done.sides["head"]["metrics"]["latency"]["samples"], done.sides["rounds"]
    assert list(map(len, samples)) == [sum(turn["passes"] for turn in pair) for pair in rounds]
    assert len(samples) == row["pairs"] >= 5
    assert len(done.sides["head"]["metrics"]["compile_time"]["samples"]) == 1
    assert user.jitlap("show").out == done.out

    assert f"  {row['reproduce']}\n" in done.out
    again = user.jitlap(*shlex.split(row["reproduce"])[1:]).comparison()
    assert (again["case"], again["verdict"]) == (row["case"], "slower")


def test_a_suite_gets_a_verdict_for_each_case_and_a_geometric_mean(user):
    suite = user.write("suite.yaml", "matrix: {workload: dense.onnx, param.batch: [50, 2000], threads: 1}")
    done = user.jitlap("ab", suite, "--head", "param.batch=50", *WIDE)
    same, faster = done.comparison(case="[batch=50]"), done.comparison(case="[batch=2000→50]")
    assert (done.status, same["verdict"], faster["verdict"]) == (0, "same", "faster")
    mean = done.json["summary"]["geometric_means"]["latency"]
    assert mean["ratio"] == pytest.approx((same["ratio"] * faster["ratio"]) ** 0.5)
    assert "geometric mean" in done.out
    assert len(user.jitlap(*shlex.split(faster["reproduce"])[1:]).json["cases"]) == 1


def test_a_wrong_side_makes_the_case_broken_and_nothing_is_compared(spoilt):
    done = spoilt("scale")
    (row,) = done.json["comparisons"]
    assert (done.status, row["verdict"], row["ratio"], row["pairs"]) == (1, "broken", None, 0)
    assert row["reason"].startswith("head is wrong: output y has a relative error of 2.0e-03")
    assert done.sides["base"]["status"] == "ok"
    assert done.json["summary"]["geometric_means"] == {}


def test_sides_that_compute_different_things_say_so_beside_the_verdict(user):
    onnx_files.dense(user.folder / "other.onnx", activation="Sigmoid")
    done = user.jitlap("ab", "-w", "dense.onnx", "--head", "workload=other.onnx", *BRIEF, "--markdown", "comment.md")
    row = done.comparison()
    assert row["outputs_differ"].startswith("output y differs by a relative")
    for text in (done.out, (user.folder / "comment.md").read_text("utf-8")):
        assert any(row["verdict"] in line and "different outputs" in line for line in text.splitlines()), text


def test_with_expected_outputs_one_command_says_that_both_sides_are_right(user):
    weight = onnx.numpy_helper.to_array(onnx.load(user.folder / "dense.onnx").graph.initializer[0])
    np.savez(user.folder / "in.npz", x=np.eye(64))
    np.savez(user.folder / "out.npz", y=np.tanh(weight))
    data = ("--set", "inputs=in.npz", "--set", "expected=out.npz")
    done = user.jitlap("ab", "-w", "dense.onnx", *data, "--head", "backend=openvino", *BRIEF)
    assert done.comparison()["outputs_differ"] is None
    assert "head is right: against out.npz and onnx.reference in fp64" in done.out


def test_a_stall_on_every_twentieth_call_shows_in_the_tail_alone(spoilt):
    done = spoilt("stall")
    assert (done.comparison()["verdict"], done.status) == ("same", 1)
    assert done.comparison("latency_tail")["verdict"] == "slower"


def test_more_memory_is_a_finding_and_each_side_reuses_one_compile(user, spoilt):
    done = spoilt("hoard")
    assert (done.comparison()["verdict"], done.comparison("peak_memory")["verdict"]) == ("same", "slower")
    assert len(set((user.folder / "caches.txt").read_text().splitlines())) == 2


def test_a_compiler_that_autotunes_compiles_for_each_pair(user, spoilt):
    done = spoilt("tunes")
    caches = [line.split()[0] for line in set((user.folder / "caches.txt").read_text().splitlines())]
    assert (caches.count("None"), caches.count("tunes")) == (1, done.comparison()["pairs"] + 1)
    assert "autotunes" in done.out


def test_sides_that_do_not_fit_together_take_turns_by_process(spoilt):
    done = spoilt("hoard", "--max-memory", "190MB")
    assert (done.comparison()["verdict"], done.sides["rounds"]) == ("same", [])
    assert "took turns by process" in done.out


def test_compile_time_gets_a_verdict_on_request_from_cold_compiles(user, spoilt):
    done = spoilt("none", "--compile-time", "--budget", "8")
    pairs = len(done.sides["head"]["metrics"]["compile_time"]["samples"])
    assert done.comparison("compile_time")["pairs"] > 1
    assert len(set((user.folder / "caches.txt").read_text().splitlines())) == 2 * (pairs + 1)


def test_a_spent_budget_is_unsure_and_only_strict_makes_that_a_finding(user):
    done = user.jitlap("ab", "-w", "dense.onnx", "--budget", "100ms")
    row = done.comparison()
    assert (done.status, row["verdict"], row["pairs"]) == (0, "unsure", 1)
    assert row["more_seconds"] > 0
    assert "more would settle it" in done.out
    assert user.jitlap("ab", "-w", "dense.onnx", "--budget", "100ms", "--strict").status == 1


@pytest.mark.parametrize("backend", [INDUCTOR, "jax", "iree", TINYGRAD])
def test_a_later_pair_reuses_the_compile_and_each_stage_is_judged(regular, backend):
    sides = ("--base", "backend=onnxruntime", "--head", f"backend={backend}")
    done = regular.jitlap("ab", "-w", "zoo.py:recurrent", *sides, *BRIEF)
    assert done.comparison("step.latency")["case"] == f"zoo.py:recurrent onnxruntime→{backend} cpu fp32"
    assert done.sides["head"]["status"] == "ok"
    assert done.sides["head"]["processes"][0]["recompiles"] == 0


def test_a_missing_backend_or_device_is_not_done_rather_than_the_same(user):
    done = user.jitlap("ab", "-w", "dense.onnx", "--head", "device=cuda:7")
    assert (done.status, done.comparison()["verdict"]) == (3, "broken")


def test_a_case_that_is_only_compiled_has_no_latency_to_compare(user):
    done = user.jitlap("ab", "-w", "dense.onnx", "-b", "tinygrad", "--set", "target=sm_80")
    assert (done.status, done.comparison()["verdict"]) == (3, "broken")
    assert "has no latency" in done.out


def test_ctrl_c_ends_even_a_paused_worker(user):
    with user.cold.fork("ab", "-w", "dense.onnx", "--margin", "0.001%") as process:
        while not any(map(is_paused, family := psutil.Process(process.pid).children(recursive=True))):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate()
    assert process.returncode == 130
    assert "1 not run" in out
    assert not any(child.is_running() for child in family)


def is_paused(process):
    with contextlib.suppress(psutil.Error):
        return process.status() == psutil.STATUS_STOPPED
    return False


def test_doctor_says_what_this_machine_can_resolve(user):
    done = user.jitlap("doctor", "--noise", "--set", "workload=dense.onnx", "--budget", "15")
    (case,) = done.json["noise"]
    needed = [reach["pairs"] or 10**6 for reach in case["resolves"]]
    assert case["spread"] > 0
    assert needed[:2] == sorted(needed[:2])
    assert 5 <= needed[0] <= needed[-1]
    assert "time to find it" in done.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--base backend=eagre", "--base: backend is 'eagre'"),
        ("--head threads=1 --head threads=2", "given twice"),
        ("--head main", "such as git=main"),
        ("--margin 2", "not a percentage"),
        ("--base git=main", "no repository"),
    ],
)
def test_bad_input_runs_nothing(user, arguments, message):
    done = user.jitlap("ab", "-w", "dense.onnx", *arguments.split())
    assert done.status == 2
    assert message in done.err
    assert not (user.folder / ".jitlap").exists()
