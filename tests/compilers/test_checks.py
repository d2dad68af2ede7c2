"""Wrong answers from a backend, which is also a plugin in a package of its own."""

import json

import in_process
import numpy as np
import onnx_files
import pytest
import sabotage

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


@pytest.fixture(scope="module")
def run(regular):
    env = sabotage.install(regular)
    return lambda *arguments: regular.run(*arguments, env=env)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_answer_is_placed_and_has_no_speed(run, fault):
    done = run("-w", "zoo.py:mixed", "-b", "sabotage", "--set", f"opt.fault={fault}")
    result = done.result()
    assert (done.status, result["status"], result["metrics"]) == (1, "wrong", {})
    assert result["reason"].startswith(FAULTS[fault])
    assert result["reason"] in done.out
    assert result["blame"] == "compiler"


@pytest.mark.parametrize(
    ("workload", "name"),
    [("zoo.py:mixed", "image"), ("zoo.py:mixed", "tokens"), ("zoo.py:recurrent", "prompt"), ("gemm_sweep", "b")],
)
def test_a_program_that_has_baked_in_one_input_is_wrong(run, workload, name):
    shapes = [word for axis in "mnk" for word in ("--set", f"param.{axis}=3..4") if workload == "gemm_sweep"]
    result = run("-w", workload, "-b", "sabotage", "--set", f"opt.bakes={name}", *shapes).result()
    assert (result["status"], result["blame"], result["metrics"]) == ("wrong", "compiler", {})
    assert "right on the inputs that it was given first, but on others" in result["reason"]


@pytest.mark.parametrize("job", ["ab", "replay", "profile"])
def test_every_job_checks_the_held_out_inputs(regular, job):
    onnx_files.dense(regular.folder / "dense.onnx")
    case = ("-w", "dense.onnx", "-b", "sabotage", "--set" if job == "profile" else "--head", "opt.bakes=x")
    done = regular.jitlap(job, *case, env=sabotage.install(regular))
    assert done.status == 1
    assert "but on others output y has a relative error" in done.out


@pytest.mark.parametrize("fault", ["by_address", "by_content"])
def test_an_answer_from_memory_is_not_the_latency(run, fault):
    result = run("-w", "zoo.py:mixed", "-b", "sabotage", "--set", f"opt.fault={fault}").result()
    assert result["status"] == "unchecked" and "it remembers its inputs" in result["reason"]
    assert min(result["metrics"]["latency"]["samples"][0]) >= 0.002


def test_calls_that_are_slow_after_any_upload_are_no_sign_of_memory(run):
    assert run("-w", "zoo.py:mixed", "-b", "sabotage", "--set", "opt.fault=drowsy").result()["status"] == "ok"


def test_a_models_own_export_as_a_file_catches_the_same_slight_error(regular, run):
    as_module = run("-w", "zoo.py:mlp", "-b", "sabotage", "--set", "opt.fault=slight").result()
    file = regular.bundle(as_module) / "onnx" / "main.onnx"
    as_file = run("-w", file, "-b", "sabotage", "--set", "opt.fault=slight,none")
    assert (as_module["status"], as_file.result("slight")["status"]) == ("wrong", "wrong")
    assert as_file.ok("none")["accuracy"]["reference"] == "onnx.reference in fp64"


def test_a_compiler_may_keep_or_skip_a_models_own_rounding_to_half_precision(regular):
    done = regular.run("-w", "traps.py:build", "--set", "param.trap=halves", "-b", "onnxruntime,openvino")
    assert done.ok("openvino")
    file = regular.bundle(done.ok("onnxruntime")) / "onnx" / "main.onnx"
    for built in (
        in_process.bundle(regular.folder, "traps.py:build", trap="halves"),
        in_process.bundle(regular.folder, str(file)),
    ):
        (x,) = in_process.inputs(built)
        rounded = (x.astype(np.float16) @ x.astype(np.float16).T).astype(np.float32)
        assert [in_process.verdict(built, y)[0] for y in (rounded, x @ x.T, 1.02 * rounded)] == ["ok", "ok", "wrong"]


def test_a_fault_of_the_exporter_is_not_the_compilers(regular):
    done = regular.run("-w", "traps.py:build", "--set", "param.trap=exports_otherwise", "-b", "eager,openvino,jax")
    assert done.ok("eager")["blame"] is None
    for backend, exporter in (("openvino", "PyTorch's ONNX exporter"), ("jax", "the StableHLO exporter")):
        result = done.result(backend)
        assert (result["status"], result["blame"]) == ("wrong", "export")
        assert result["reason"].startswith(exporter)


def test_the_clock_waits_for_the_device(run):
    result = run("-w", "zoo.py:mixed", "-b", "sabotage", "--set", "opt.fault=asynchronous").ok()
    assert min(result["metrics"]["latency"]["samples"][0]) >= 0.01


def test_a_backend_with_no_thread_setting_is_confined(run):
    result = run("-w", "zoo.py:mixed", "-b", "sabotage", "--set", "threads=1").ok()
    assert len(result["processes"][0]["cpus"]) == 1


def test_a_suite_can_override_the_tolerance_and_the_record_shows_it(regular, run):
    suite = "cases:\n  - {workload: 'zoo.py:mixed', backend: sabotage, opt.fault: scale, tolerance: 1e-2}\n"
    done = run(regular.write("loose.yaml", suite))
    assert done.ok()["accuracy"]["tolerance"] == 0.01
    assert "tolerance=0.01" in done.out


def test_known_failures_are_no_findings_and_one_that_passes_is_reported(regular, run):
    suite = """
matrix: {workload: "zoo.py:mixed", backend: sabotage, opt.fault: [nan, mended, shape]}
known_failures:
  - {match: {opt.fault: [nan, mended]}, reason: a bad fusion}
  - {match: {opt.fault: shape}, status: timeout, reason: a slow pass}
"""
    path = regular.write("known.yaml", suite)
    done = run(path, "-k", "nan", "-k", "mended")
    assert done.status == 0
    assert (done.result("nan")["status"], done.result("nan")["known_failure"]) == ("wrong", "a bad fusion")
    assert "this known failure now passes" in done.out
    assert run(path, "-k", "shape").status == 1


@pytest.mark.parametrize(
    ("quirk", "reason"), [("noise", "random numbers"), ("dice", "random numbers"), ("tally", "from call to call")]
)
def test_a_model_with_no_one_right_output_is_unchecked(user, quirk, reason):
    done = user.run("-w", "quirks.py:build", "--set", f"param.quirk={quirk}", "--strict")
    assert (done.status, done.result()["status"]) == (1, "unchecked")
    assert reason in done.result()["reason"]


def test_a_model_that_leaves_the_cases_device_fails(user):
    result = user.run("-w", "quirks.py:build", "--set", "param.quirk=elsewhere").result()
    assert result["status"] == "failed"
    assert "moves its work to meta, in a case for the cpu" in result["reason"]


def test_the_reference_keeps_the_epsilon_of_the_cases_precision(user):
    assert user.run("-w", "quirks.py:build", "--set", "param.quirk=epsilon").ok()["accuracy"]["error"] < 1e-6


def test_tensors_in_a_dataclass_are_inputs_and_hidden_ones_get_a_warning(user):
    result = user.run("-w", "quirks.py:packed").ok()
    assert json.loads((user.bundle(result) / "bundle.json").read_text())["stages"][0]["inputs"] == ["batch.x"]
    assert [warning[:28] for warning in result["warnings"] if "constant" in warning] == ["input extra holds data that "]
    assert result["accuracy"]["not_varied"] == ["extra"]
