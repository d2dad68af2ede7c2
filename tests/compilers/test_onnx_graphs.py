"""What jitlap itself reads of an ONNX file: its graph, for captures, and the names of its external data."""

import hashlib
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from jitlap.backends.common import onnx_file
from jitlap.builds import project_files
from jitlap.errors import InputError
from jitlap.record.case import Case

WEIGHT = np.arange(600, dtype=np.float32).reshape(2, 300)


def save(path, weight, **options):
    """The weight is inside a branch, and takes `x` from the graph around it."""
    value = helper.make_tensor_value_info
    add = helper.make_node("Add", ["x", "w"], ["sum"])
    branch = helper.make_graph([add], "branch", [], [value("sum", TensorProto.FLOAT, None)], [weight])
    nodes = [
        helper.make_node("If", ["flag"], ["chosen"], then_branch=branch),
        helper.make_node("LeakyRelu", ["chosen"], ["y"], "/block/act/LeakyRelu", alpha=0.1, axes=[0, -1], mode=b"\xff"),
    ]
    flag = helper.make_tensor("flag", TensorProto.BOOL, [], [True])
    ends = [value("x", TensorProto.FLOAT, ["batch", 300])], [value("y", TensorProto.FLOAT, None)]
    onnx.save(helper.make_model(helper.make_graph(nodes, "main", *ends, [flag])), path, **options)


@pytest.mark.parametrize("form", ["raw", "listed", "external"])
def test_the_text_of_a_graph_is_the_one_that_references_hold(tmp_path, form):
    listed = helper.make_tensor("w", TensorProto.FLOAT, WEIGHT.shape, WEIGHT.ravel())
    weight = listed if form == "listed" else numpy_helper.from_array(WEIGHT, "w")
    save(tmp_path / "a.onnx", weight, save_as_external_data=form == "external")
    digest = hashlib.sha256(WEIGHT.tobytes()).hexdigest()[:12]
    assert "\n".join(onnx_file.read(tmp_path / "a.onnx", [tmp_path]).lines()).splitlines() == [
        "input %x: f32[?,300]",
        "%chosen = If(bool[] {True}, %x, then_branch={",
        f"  %v1 = Add(%v0, weight f32[2,300] {digest})",
        "  return %v1",
        "})",
        r"%y: f32[...] = LeakyRelu(%chosen, alpha=0.1, axes=[0,-1], mode=\xff)  // block.act",
        "return %y",
    ]


def files_of(folder, **settings):
    return set(project_files.gather([Case({"workload": "a.onnx", **settings}, folder)]).files)


def test_external_data_goes_with_its_model_however_long_its_name(tmp_path):
    name = "w" * 200
    save(tmp_path / "a.onnx", numpy_helper.from_array(WEIGHT, "w"), save_as_external_data=True, location=name)
    (tmp_path / "other.bin").touch()
    assert files_of(tmp_path) == {"a.onnx", name}


def test_without_onnx_only_a_model_with_external_data_is_refused(tmp_path, monkeypatch):
    (hidden := tmp_path / "hidden").mkdir()
    (hidden / "onnx.py").write_text("raise ModuleNotFoundError(name='onnx')")
    monkeypatch.setenv("PYTHONPATH", str(hidden))
    save(tmp_path / "a.onnx", numpy_helper.from_array(WEIGHT, "w"))
    assert files_of(tmp_path) == {"a.onnx"}

    save(tmp_path / "a.onnx", numpy_helper.from_array(WEIGHT, "w"), save_as_external_data=True, location="w.bin")
    with pytest.raises(InputError, match=r"finding those takes onnx\. Run: .* install .*onnx"):
        files_of(tmp_path)
    (python := tmp_path / "python").write_text(f'#!/bin/sh\nexec {sys.executable} -E "$@"\n')
    python.chmod(0o755)
    assert files_of(tmp_path, python="./python") == {"a.onnx", "w.bin"}
