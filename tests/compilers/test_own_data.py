"""The settings `inputs`, `expected` and `reference`."""

import in_process
import numpy as np
import onnx
import onnx_files
import pytest
from safetensors.numpy import save_file

from jitlap.worker.errors import Failed

X = np.linspace(-2, 3, 32, dtype=np.float32).reshape(4, 8)
Y = np.exp(X) / np.exp(X).sum(-1, keepdims=True)
MLIR = """
func.func @main(%x: tensor<4x8xf32> loc("a"), %w: tensor<8x2xf32> loc("w")) -> tensor<4x2xf32> {
  %0 = stablehlo.dot %x, %w : (tensor<4x8xf32>, tensor<8x2xf32>) -> tensor<4x2xf32>
  return %0 : tensor<4x2xf32>
}
"""
PARAMETERS = """
util.global private @w = #stream.parameter.named<"model"::"scale"> : tensor<4x8xf32>
func.func @main(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %w = util.global.load @w : tensor<4x8xf32>
  %0 = arith.mulf %x, %w : tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}
"""


@pytest.fixture
def folder(user):
    value, node = (onnx.TensorProto.FLOAT, ["rows", 8]), onnx.helper.make_node("Softmax", ["a"], ["output"])
    onnx_files.save(user.folder / "softmax.onnx", [node], [("a", *value)], [("output", *value)], {})
    np.savez(user.folder / "in.npz", a=X)
    return user.folder


def save(folder, form):
    if form == "folder":
        (folder / "set_0").mkdir()
        for name, array in (("input_0.pb", X), ("output_0.pb", Y)):
            onnx.save_tensor(onnx.numpy_helper.from_array(array), str(folder / "set_0" / name))
        return {"inputs": "set_0"}
    if form == "safetensors":
        save_file({"a": X}, folder / "in.safetensors"), save_file({"output": Y}, folder / "out.safetensors")
        return {"inputs": "in.safetensors", "expected": "out.safetensors"}
    np.savez_compressed(folder / "in.npz", np.asfortranarray(X, ">f8")), np.savez(folder / "out.npz", Y)
    return {"inputs": "in.npz", "expected": "out.npz"}


@pytest.mark.parametrize("form", ["npz", "safetensors", "folder"])
@pytest.mark.parametrize("workload", ["traps.py:softmax", "softmax.onnx"])
def test_each_form_gives_the_inputs_and_the_right_outputs(folder, workload, form):
    built = in_process.bundle(folder, workload, data=save(folder, form))
    np.testing.assert_array_equal(*in_process.inputs(built), X)
    assert in_process.verdict(built, Y)[0] == "ok"
    assert in_process.verdict(built, Y * np.float32(1.001))[0] == "wrong"
    assert built.reference.source.startswith(("out.", "set_0")) and built.not_varied == []


@pytest.mark.parametrize(("dtype", "factor", "status"), [(np.float16, 1, "ok"), (np.float32, 1.01, "wrong")])
def test_expected_outputs_overrule_the_model_unless_they_are_only_coarser(folder, dtype, factor, status):
    np.savez(folder / "out.npz", output=(factor * Y).astype(dtype))
    built = in_process.bundle(folder, "traps.py:softmax", data={"inputs": "in.npz", "expected": "out.npz"})
    assert in_process.verdict(built, Y)[0] == status


def test_the_weights_of_an_mlir_file_go_by_the_names_of_its_arguments_or_parameters(user):
    user.write("dot.mlir", MLIR), user.write("scale.mlir", PARAMETERS)
    np.savez(user.folder / "dot.npz", a=X, w=X[:2].T), np.savez(user.folder / "scale.npz", arg0=X, scale=Y)
    for name, right in (("dot", X @ X[:2].T), ("scale", X * Y)):
        np.savez(user.folder / "out.npz", right)
        result = user.run("-w", f"{name}.mlir", "-b", "iree", f"--set=inputs={name}.npz", "--set=expected=out.npz").ok()
        np.testing.assert_allclose(np.load(user.bundle(result) / "reference" / "0-0.npy"), right, atol=1e-5)
    assert "leaves out its weight 'scale'" in user.run("-w", "scale.mlir", "-b", "iree").result()["reason"]


def test_an_edit_to_the_data_is_noticed(user, folder):
    for array in (X, X + 1):
        np.savez(folder / "in.npz", a=array)
        result = user.run("-w", "softmax.onnx", "--set", "inputs=in.npz").ok()
        np.testing.assert_array_equal(np.load(user.bundle(result) / "inputs" / "main-0.npy"), array)


def test_a_rewrite_is_judged_by_the_original(user):
    flags = ("--set", "reference=traps.py:softmax_by_hand", "--set", "param.shift=0,0.001")
    right, wrong = user.run("-w", "traps.py:softmax", "-b", "openvino", *flags).results
    assert (right["status"], right["accuracy"]["reference"]) == ("ok", "traps.py:softmax_by_hand in fp64")
    assert (wrong["status"], wrong["blame"]) == ("wrong", "workload")


def test_a_file_is_judged_by_a_module(folder):
    data = {"inputs": "in.npz", "reference": "traps.py:softmax"}
    assert in_process.verdict(in_process.bundle(folder, "softmax.onnx", data=data), Y)[0] == "ok"
    with pytest.raises(Failed, match="takes 2 tensors, and the file 1"):
        in_process.bundle(folder, "softmax.onnx", data=data | {"reference": "zoo.py:mixed"})


@pytest.mark.parametrize("workload", ["traps.py:softmax", "softmax.onnx"])
@pytest.mark.parametrize(
    ("write", "said"),
    [
        (lambda path: np.savez(path, A=X), "holds 'A', but the workload has no such input. Did you mean 'a'"),
        (lambda path: np.savez(path, a=X[0]), r"a in in.npz has shape \[8\], but must be"),
        (lambda path: np.savez(path, a=X.astype(str)), "Save it as plain numbers"),
        (lambda path: np.savez(path, a=np.array([{}])), "cannot be read"),
        (lambda path: np.savez(path), "holds no tensor"),
        (lambda path: path.write_bytes(path.read_bytes()[:-30]), "not a whole zip file"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
    ],
)
def test_bad_data_says_what_to_do(folder, workload, write, said):
    write(folder / "in.npz")
    with pytest.raises(Failed, match=said):
        in_process.bundle(folder, workload, data={"inputs": "in.npz"})


@pytest.mark.parametrize(
    ("setting", "said"),
    [("inputs=gone.npz", "gone.npz"), ("expected=zoo.py", "takes an .npz"), ("reference=in.npz", "FILE.py:FUNCTION")],
)
def test_a_bad_setting_is_refused_before_anything_runs(user, folder, setting, said):
    done = user.run("-w", "softmax.onnx", "--set", setting)
    assert done.status == 2 and said in done.err
