"""Workloads from ONNX and PT2 files."""

import numpy as np
import onnx_files
import pytest
from backends import TINYGRAD


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino", "iree", TINYGRAD])
def test_params_set_the_symbolic_dimensions_of_an_onnx_file(user, backend):
    onnx_files.embedding(user.folder / "words.onnx")
    done = user.run("-w", "words.onnx", "-b", backend, "--set", "param.batch=3", "--set", "param.length=5")
    result = done.ok()
    assert result["case"] == f"words.onnx[batch=3,length=5] {backend} cpu fp32"
    assert result["accuracy"]["reference"] == "onnx.reference in fp64"
    assert np.load(user.bundle(result) / "reference" / "0-0.npy").shape == (3, 5, 8)


def test_a_dimension_with_no_size_asks_for_its_param(user):
    onnx_files.embedding(user.folder / "words.onnx")
    assert "--set param.length=SIZE" in user.run("-w", "words.onnx").result()["reason"]
    assert "Did you mean 'length'?" in user.run("-w", "words.onnx", "--set", "param.lenght=4").result()["reason"]


def test_external_weights_are_read_and_watched(user):
    path = user.folder / "dense.onnx"
    onnx_files.dense(path, save_as_external_data=True, location="weights.bin")
    before = user.run("-w", "dense.onnx").ok()
    (user.folder / "weights.bin").write_bytes(np.eye(64, dtype=np.float32).tobytes())
    assert user.run("-w", "dense.onnx").ok()["bundle"] != before["bundle"]


def test_an_onnx_file_is_unsupported_where_it_cannot_run(user):
    onnx_files.dense(user.folder / "dense.onnx")
    done = user.run("-w", "dense.onnx", "-b", "eager,onnxruntime", "--set", "precision=fp32,fp16")
    assert [result["status"] for result in done.results] == ["unsupported", "ok", "unsupported", "unsupported"]
    assert done.status == 0
    assert user.run("-w", "dense.onnx", "-b", "eager,onnxruntime", "--strict").status == 1


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("cut.onnx", "\x08\x09\x3a\x7f\x0a", "Export it again"),
        ("pointer.onnx", "version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        ("cut.pt2", "PK", "torch.export.save"),
    ],
)
def test_a_damaged_file_says_what_to_do(user, name, content, advice):
    user.write(name, content)
    result = user.run("-w", name).result()
    assert result["status"] == "failed"
    assert name in result["reason"]
    assert advice in result["reason"]


def test_a_saved_program_runs_on_each_route(user):
    user.python(
        "import torch, zoo; zoo.Features = lambda *both: both; model, inputs = zoo.mixed();"
        "torch.export.save(torch.export.export(model.eval(), inputs), 'm.pt2')"
    )
    done = user.run("-w", "m.pt2", "-b", "eager,onnxruntime,jax")
    for backend in ("eager", "onnxruntime", "jax"):
        accuracy = done.ok(backend)["accuracy"]
        assert (len(accuracy["outputs"]), accuracy["reference_precision"]) == (3, "fp64")
    assert user.run("-w", "m.pt2", "--set", "precision=bf16").ok()["accuracy"]["error"] > 1e-4
