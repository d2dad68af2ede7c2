"""A bundle is made once, and is never stale or half written."""

import os

import numpy as np
import onnx_files
import pytest
from safetensors.numpy import save_file

MODEL = """
import torch
from helpers.scale import SCALE

class Scaled(torch.nn.Module):
    def forward(self, x):
        return x * SCALE * float(open("factor.txt").read()) * 1

def build():
    return Scaled(), (torch.ones(4),)
"""


def reference(user, result):
    return np.load(user.bundle(result) / "reference" / "0-0.npy")[0]


def test_an_edit_to_the_workload_its_imports_or_its_data_makes_a_new_bundle(user):
    files = {"model.py": MODEL, "helpers/scale.py": "SCALE = 2\n", "factor.txt": "1"}
    for name, text in files.items():
        user.write(name, text)
    assert reference(user, user.run("-w", "model.py:build").ok()) == 2
    assert "building the model" not in user.run("-w", "model.py:build").err
    edits = [("helpers/scale.py", "2", "3", 3), ("factor.txt", "1", "5", 15), ("model.py", "* 1", "* 7", 105)]
    for name, old, new, expected in edits:
        before = (user.folder / name).stat()
        path = user.write(name, files[name].replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # the size and the time give nothing away
        assert reference(user, user.run("-w", "model.py:build").ok()) == expected


def test_a_module_loaded_by_its_path_and_a_listed_folder_are_watched(user):
    user.write("size.py", "N = 2\n")
    user.write("parts/a", "")
    user.python("import py_compile; py_compile.compile('size.py')")
    user.write(
        "model.py",
        """
import glob, importlib.util, torch

def build():
    spec = importlib.util.spec_from_file_location("size", "size.py")
    spec.loader.exec_module(size := importlib.util.module_from_spec(spec))
    return torch.nn.Identity(), torch.tensor([size.N * len(glob.glob("parts/*"))])
""",
    )
    for name, text, expected in [("parts/a", "", 2), ("size.py", "N = 30\n", 30), ("parts/b", "", 60)]:
        user.write(name, text)
        assert reference(user, user.run("-w", "model.py:build").ok()) == expected
    user.write("unrelated.txt", "")
    assert "building the model" not in user.run("-w", "model.py:build").err


def test_weights_that_native_code_reads_an_optional_file_a_link_and_the_hubs_variables_are_watched(user):
    user.write(
        "model.py",
        """
import os, pathlib, safetensors.torch, torch

def build():
    weights = safetensors.torch.load_file(f"{os.path.realpath('current')}/model.{'safetensors'}")
    factor = int(os.environ.get("HF_FACTOR", 1)) * (10 if pathlib.Path("extra", "boost").exists() else 1)
    return torch.nn.Identity(), factor * weights["w"]
""",
    )

    def built(**variables):
        return reference(user, user.run("-w", "model.py:build", env=variables).ok())

    for name, value in (("a", 1), ("b", 2)):
        (user.folder / name).mkdir()
        save_file({"w": np.float32([value])}, user.folder / name / "model.safetensors")
    (link := user.folder / "current").symlink_to("a")
    assert built() == 1
    link.unlink(), link.symlink_to("b")
    assert built() == 2
    save_file({"w": np.float32([3])}, link / "model.safetensors")
    assert built() == 3
    user.write("extra/boost", "")
    assert (built(), built(HF_FACTOR="2")) == (30, 60)
    assert "building the model" not in user.run("-w", "model.py:build").err


@pytest.mark.parametrize("reading", ["np.load('w.npy')", "np.array(np.load('w.npy', mmap_mode='r+'))"])
def test_weights_are_watched_though_the_model_makes_them_or_could_write_to_them(user, reading):
    making = "os.path.exists('w.npy') or np.save('w.npy', np.float32([1]))"
    model = f"torch.nn.Identity(), torch.from_numpy({reading})"
    user.write("model.py", f"import os, torch, numpy as np\ndef build():\n    {making}\n    return {model}")
    for value in (1, 2, 3):
        if value > 1:
            np.save(user.folder / "w.npy", np.float32([value]))
        assert reference(user, user.run("-w", "model.py:build", "-b", "onnxruntime").ok()) == value
    assert "building the model" not in user.run("-w", "model.py:build", "-b", "onnxruntime").err


def test_a_model_is_exported_once_for_all_backends_and_concurrent_runs(user):
    arguments = ("run", "-w", "zoo.py:mlp", "--budget", "50ms", "-b")
    processes = [
        user.start(*arguments, backends, env={"JITLAP_LOCKS": backends})
        for backends in ("onnxruntime,openvino", "openvino")
    ]
    progress = "".join(process.communicate()[1] for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    assert progress.count("exporting the model to ONNX") == 1
    assert progress.count("building the model\n") == 1


def test_a_run_that_only_exports_does_not_say_that_it_builds(user):
    assert "building the model\n" in user.run("-w", "zoo.py:mlp", "-b", "eager").err
    progress = user.run("-w", "zoo.py:mlp", "-b", "onnxruntime").err
    assert "exporting the model to ONNX" in progress
    assert "building the model\n" not in progress


@pytest.mark.parametrize("victim", ["onnx/main.onnx", "reference/0-0.npy", "bundle.json", "fingerprints.json"])
def test_a_damaged_bundle_is_made_again(user, victim):
    onnx_files.dense(user.folder / "dense.onnx")
    path = user.bundle(user.run("-w", "dense.onnx").ok()) / victim
    path.write_bytes(path.read_bytes()[:-9])
    done = user.run("-w", "dense.onnx")
    assert done.ok()
    assert "building the model" in done.err


def test_the_cache_keeps_to_its_limit_by_dropping_the_least_recently_used(user):
    onnx_files.dense(user.folder / "dense.onnx", width=500)  # 1 MB
    env = {"JITLAP_CACHE": str(user.folder / "cache"), "JITLAP_CACHE_LIMIT": "3MB"}
    done = user.run("-w", "dense.onnx", "--set", "param.batch=1,2,3,4", env=env)
    kept = {folder.name for folder in (user.folder / "cache" / "bundles").iterdir()}
    assert kept == {done.ok(f"batch={batch}")["bundle"] for batch in (3, 4)}
    usage = user.jitlap("cache", env=env).json
    assert 2e6 < usage["size"] <= usage["limit"] == 3e6
    assert user.jitlap("cache", "--clear", env=env).json["bundles"] == 0


def test_a_bundle_larger_than_the_whole_cache_still_runs(user):
    onnx_files.dense(user.folder / "dense.onnx")
    env = {"JITLAP_CACHE": str(user.folder / "cache"), "JITLAP_CACHE_LIMIT": "1kB"}
    assert user.run("-w", "dense.onnx", env=env).ok()
    assert user.jitlap("cache", env=env).json["size"] == 0


def test_the_reference_is_in_fp32_where_fp64_does_not_fit(user):
    user.write("big.py", "import torch\ndef build():\n    return torch.nn.Embedding(60_000, 1000), torch.arange(4)\n")
    done = user.cold.run("-w", "big.py:build", "--max-memory", "790MB", "--set", "precision=fp16")
    assert done.ok()["accuracy"]["reference_precision"] == "fp32"
    assert "fp64 does not fit in memory" in done.out
