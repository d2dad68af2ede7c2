"""Where the right outputs of an ONNX file come from, and when it has none."""

import re
import subprocess
import sys
from pathlib import Path

import in_process
import numpy as np
import onnx
import onnx_files
import pytest
from onnx import TensorProto, helper

from jitlap.worker.errors import Failed

FLOAT, node = TensorProto.FLOAT, helper.make_node


def build(folder, nodes, more=(), weights=None, kind=FLOAT):
    onnx_files.save(folder / "a.onnx", nodes, [("x", kind, [2, 8]), *more], [("y", kind, None)], weights or {})
    return in_process.bundle(folder, "a.onnx")


def test_the_verdicts_agree_with_those_of_a_sample_of_onnxs_own_tests():
    script = Path(__file__).parents[2] / "benchmarks" / "onnx_node_tests.py"
    done = subprocess.run([sys.executable, script, "--sample", "80"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert min(map(int, re.search(r"(\d+) +(\d+) +agree: right", done.stdout).groups())) > 40


@pytest.mark.parametrize(
    ("nodes", "weights", "said"),
    [
        ([node("RandomUniformLike", ["x"], ["y"])], {}, "draws random numbers"),
        ([node("Dropout", ["x", "p", "on"], ["y"])], {"p": np.array(0.5, "f"), "on": np.array(True)}, "random numbers"),
    ],
)
def test_a_file_with_no_one_right_output_is_unchecked(tmp_path, nodes, weights, said):
    status, reason = in_process.verdict(build(tmp_path, nodes, weights=weights), np.ones((2, 8), np.float32))
    assert status == "unchecked" and said in reason


def test_a_random_file_is_timed(user):
    build(user.folder, [node("RandomNormalLike", ["x"], ["y"])])
    for result in user.run("-w", "a.onnx", "-b", "onnxruntime,openvino").results:
        assert result["status"] == "unchecked" and result["metrics"]["latency"]["value"] > 0


def test_a_file_in_float64_is_held_to_it(user):
    built = build(user.folder, [node("Exp", ["x"], ["y"])], kind=TensorProto.DOUBLE)
    (x,) = in_process.inputs(built)
    assert in_process.verdict(built, np.exp(x))[0] == "ok"
    assert in_process.verdict(built, np.exp(x.astype(np.float32)).astype(np.float64))[0] == "wrong"
    build(user.folder, [node("Mul", ["x", "x"], ["y"])], kind=TensorProto.DOUBLE)
    assert user.run("-w", "a.onnx", "-b", "iree").ok()["accuracy"]["error"] < 1e-15


def test_seeded_inputs_that_do_not_suit_a_file_point_to_the_setting(tmp_path):
    counts = [("counts", TensorProto.INT64, [2])]
    with pytest.raises(Failed, match=r"seeded inputs are not valid.*--set inputs=FILE"):
        build(tmp_path, [node("Reshape", ["x", "counts"], ["y"])], counts)
    doubt = build(tmp_path, [node("Tile", ["x", "counts"], ["y"])], counts).reference.doubt
    assert "output y is empty" in doubt and "inputs=FILE" in doubt


def test_a_seeded_length_is_that_of_the_sequence(tmp_path):
    nodes = [node("ReverseSequence", ["x", "x_lengths"], ["y"], batch_axis=0, time_axis=1)]
    assert in_process.inputs(build(tmp_path, nodes, [("x_lengths", TensorProto.INT64, [2])]))[1].tolist() == [8, 8]


def test_onnx_runtime_is_not_the_truth(user):
    """With dilations and SAME padding, its pooling gives too short an output."""
    pool = node("AveragePool", ["x"], ["y"], kernel_shape=[3], dilations=[2], auto_pad="SAME_UPPER")
    onnx_files.save(path := user.folder / "pool.onnx", [pool], [("x", FLOAT, [1, 1, 9])], [("y", FLOAT, None)], {})
    (model := onnx.load(path)).opset_import[0].version = 19
    onnx.save(model, path)
    done = user.run("-w", "pool.onnx", "-b", "onnxruntime,openvino")
    assert done.ok("openvino")
    assert (done.result("onnxruntime")["status"], done.result("onnxruntime")["blame"]) == ("wrong", "compiler")


def test_a_file_that_onnx_runtime_cannot_run_still_has_a_reference(user):
    build(user.folder, [node("Tanh", ["x"], ["y"])])
    (model := onnx.load(path := user.folder / "a.onnx")).ir_version = 99
    onnx.save(model, path)
    done = user.run("-w", "a.onnx", "-b", "onnxruntime,openvino")
    assert done.result("onnxruntime")["status"] == "failed" and done.ok("openvino")


def test_an_output_in_bf16_is_read_in_a_case_of_fp32(user):
    cast, outputs = node("Cast", ["x"], ["y"], to=TensorProto.BFLOAT16), [("y", TensorProto.BFLOAT16, [16])]
    onnx_files.save(user.folder / "a.onnx", [cast], [("x", FLOAT, [16])], outputs, {})
    assert user.run("-w", "a.onnx").ok()
