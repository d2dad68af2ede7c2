"""Checks against references that the real builder makes, and whom a wrong answer is blamed on."""

import json

import in_process
import numpy as np
import pytest
import sabotage


@pytest.fixture(scope="module")
def run(regular):
    env = sabotage.install(regular)
    return lambda *arguments: regular.run(*arguments, env=env)


@pytest.mark.parametrize(
    ("workload", "name"),
    [("zoo.py:mixed", "image"), ("zoo.py:mixed", "tokens"), ("zoo.py:recurrent", "prompt"), ("gemm_sweep", "b")],
)
def test_a_program_that_has_baked_in_one_input_is_wrong(run, workload, name):
    shapes = [word for axis in "mnk" for word in ("--set", f"param.{axis}=3..4") if workload == "gemm_sweep"]
    result = run("-w", workload, "-b", "sabotage", "--set", f"opt.bakes={name}", *shapes).result()
    assert (result["status"], result["blame"], result["metrics"]) == ("wrong", "compiler", {})
    assert "right on the inputs that it was given first, but on others" in result["reason"]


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
