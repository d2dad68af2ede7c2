"""Wrong answers from a backend, and answers that are only quick."""

import pytest

FAULTS = {
    "scale": "output logits has a relative error of 2.0e-03",
    "nan": "output logits has a NaN or infinity out of place in 1 of 400 elements: at [1, 2, 3] it is nan",
    "shape": "output logits has shape [1, 20, 10], expected [2, 20, 10]",
    "second": "output features.pooled has a relative error",
    "integer": "output features.best differs in 1 of 8 integers: at [0, 1]",
    "missing": "the number of outputs is 2, expected 3",
    "half": "output logits has a relative error",
    "late": "right at first, but after the timed calls output logits has a relative error of 1.0e+00",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_answer_is_placed_and_has_no_speed(regular, fault):
    done = regular.run("-w", "zoo.py:mixed", "-b", "numpy", "--set", f"opt.fault={fault}")
    result = done.result()
    assert (done.status, result["status"], result["metrics"]) == (1, "wrong", {})
    assert result["reason"].startswith(FAULTS[fault])
    assert result["reason"] in done.out
    assert result["blame"] == "compiler"


@pytest.mark.parametrize(
    ("workload", "name"),
    [("zoo.py:mixed", "image"), ("zoo.py:mixed", "tokens"), ("zoo.py:recurrent", "prompt"), ("gemm_sweep", "b")],
)
def test_a_program_that_has_baked_in_one_input_is_wrong(regular, workload, name):
    shapes = [word for axis in "mnk" for word in ("--set", f"param.{axis}=3..4") if workload == "gemm_sweep"]
    result = regular.run("-w", workload, "-b", "numpy", "--set", f"opt.bakes={name}", *shapes).result()
    assert (result["status"], result["blame"], result["metrics"]) == ("wrong", "compiler", {})
    assert "right on the inputs that it was given first, but on others" in result["reason"]


@pytest.mark.parametrize("job", ["ab", "replay", "profile"])
def test_every_job_checks_the_held_out_inputs(regular, job):
    case = ("-w", "dense.onnx", "-b", "numpy", "--set" if job == "profile" else "--head", "opt.bakes=x")
    done = regular.jitlap(job, *case)
    assert done.status == 1
    assert "but on others output y has a relative error" in done.out


@pytest.mark.parametrize("fault", ["by_address", "by_content"])
def test_an_answer_from_memory_is_not_the_latency(regular, fault):
    result = regular.run("-w", "zoo.py:mixed", "-b", "numpy", "--set", f"opt.fault={fault}").result()
    assert result["status"] == "unchecked" and "it remembers its inputs" in result["reason"]
    assert min(result["metrics"]["latency"]["samples"][0]) >= 0.002


def test_calls_that_are_slow_after_any_upload_are_no_sign_of_memory(regular):
    assert regular.run("-w", "zoo.py:mixed", "-b", "numpy", "--set", "opt.fault=drowsy").result()["status"] == "ok"


def test_the_clock_waits_for_the_device(regular):
    result = regular.run("-w", "zoo.py:mixed", "-b", "numpy", "--set", "opt.fault=asynchronous").ok()
    assert min(result["metrics"]["latency"]["samples"][0]) >= 0.01


def test_a_backend_with_no_thread_setting_is_confined(regular):
    result = regular.run("-w", "zoo.py:mixed", "-b", "numpy", "--set", "threads=1").ok()
    assert len(result["processes"][0]["cpus"]) == 1


def test_a_suite_can_override_the_tolerance_and_the_record_shows_it(regular):
    suite = "cases:\n  - {workload: 'zoo.py:mixed', backend: numpy, opt.fault: scale, tolerance: 1e-2}\n"
    done = regular.run(regular.write("loose.yaml", suite))
    assert done.ok()["accuracy"]["tolerance"] == 0.01
    assert "tolerance=0.01" in done.out


def test_known_failures_are_no_findings_and_one_that_passes_is_reported(regular):
    suite = """
matrix: {workload: "zoo.py:mixed", backend: numpy, opt.fault: [nan, mended, shape]}
known_failures:
  - {match: {opt.fault: [nan, mended]}, reason: a bad fusion}
  - {match: {opt.fault: shape}, status: timeout, reason: a slow pass}
"""
    path = regular.write("known.yaml", suite)
    done = regular.run(path, "-k", "nan", "-k", "mended")
    assert done.status == 0
    assert (done.result("nan")["status"], done.result("nan")["known_failure"]) == ("wrong", "a bad fusion")
    assert "this known failure now passes" in done.out
    assert regular.run(path, "-k", "shape").status == 1
