"""Any valid order of equal values passes, and an invalid one does not. The rows are 2 5 5 1 5 0 and 3 3 0 7 1 3."""

import in_process
import numpy as np
import onnx_files
import pytest
from onnx import TensorProto, helper

BEST = np.float32([[5, 5], [7, 3]])
TOP_TWO = [
    ([[1, 2], [3, 0]], "ok"),
    ([[4, 1], [3, 5]], "ok"),
    ([[1, 1], [3, 0]], "wrong"),  # twice the same
    ([[1, 0], [3, 0]], "wrong"),  # not among the best
    ([[1, 2], [0, 3]], "wrong"),  # out of order
    ([[1, 6], [3, 0]], "wrong"),  # out of range
]


def status(folder, trap, *outputs):
    return in_process.verdict(in_process.bundle(folder, "traps.py:build", trap=trap), *map(np.array, outputs))[0]


@pytest.mark.parametrize(("indices", "expected"), TOP_TWO)
def test_topk(regular, indices, expected):
    assert status(regular.folder, "topk", BEST, indices) == expected


@pytest.mark.parametrize(("indices", "expected"), TOP_TWO)
def test_topk_in_an_onnx_file(tmp_path, indices, expected):
    outputs = [("values", TensorProto.FLOAT, [2, 2]), ("indices", TensorProto.INT64, [2, 2])]
    node = helper.make_node("TopK", ["x", "k"], ["values", "indices"])
    onnx_files.save(tmp_path / "top.onnx", [node], [("x", TensorProto.FLOAT, [2, 6])], outputs, {"k": np.array([2])})
    np.savez(tmp_path / "x.npz", x=[[2, 5, 5, 1, 5, 0], [3, 3, 0, 7, 1, 3]])
    built = in_process.bundle(tmp_path, "top.onnx", data={"inputs": "x.npz"})
    assert in_process.verdict(built, BEST, np.array(indices))[0] == expected


@pytest.mark.parametrize(
    ("trap", "output", "expected"),
    [
        ("argmax", [4, 3], "ok"),
        ("argmax", [0, 3], "wrong"),
        ("stable", [[5, 3, 0, 1, 2, 4], [2, 4, 0, 1, 5, 3]], "ok"),
        ("stable", [[5, 3, 0, 2, 1, 4], [2, 4, 0, 1, 5, 3]], "wrong"),
        ("pooled", [[2, 4], [1, 3]], "ok"),
        ("pooled", [[4, 4], [1, 3]], "wrong"),  # as large, but in another window
        ("gathered", np.float32([5]), "ok"),
        ("gathered", np.float32([20]), "ok"),
        ("gathered", np.float32([7]), "unchecked"),
    ],
)
def test_their_kin_and_what_is_computed_from_them(regular, trap, output, expected):
    assert status(regular.folder, trap, output) == expected
