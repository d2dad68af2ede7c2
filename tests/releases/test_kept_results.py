"""What a release's reference and pack give today. test_releases.py only asks that they open, on any machine."""

import importlib.metadata
import json
import platform
import tarfile
from pathlib import Path

import onnx_files
import pytest
import zstandard
from users import User


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*/project.tar.xz")), ids=lambda path: path.parent.name)
def kept(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return User(tmp_path)


def replay(kept):
    return kept.jitlap("replay", "suite.yaml", "-k", "onnxruntime", "--against", "main")


def test_the_reference_has_the_kernels_of_the_same_model(kept):
    done = replay(kept)
    assert (done.status, done.case["verdict"], done.case["same"], done.case["cosmetic"]) == (0, "same", 2, 0)


def test_the_reference_shows_the_one_kernel_that_an_edit_changes(kept):
    onnx_files.dense(kept.folder / "dense.onnx", activation="Sin")
    done = replay(kept)
    (change,) = [*done.case["changed"], *done.case["added"], *done.case["removed"]]
    assert (done.status, done.case["verdict"], done.case["same"]) == (1, "changed", 1)
    assert (change["base"], change["head"]) == ("Tanh", "Sin")


def test_the_packs_model_is_checked_and_its_script_is_read(kept):
    for name in ("dense.onnx", "time.txt"):
        (kept.folder / name).unlink()
    done = kept.run("kept.tar.zst", "-b", "onnxruntime,command")
    (output,) = done.ok("onnxruntime")["accuracy"]["outputs"]
    assert output["name"] == "y" and output["error"] < 1e-6
    assert done.ok("script")["metrics"]["latency"]["value"] == pytest.approx(0.02, rel=1e-3)


def test_the_packs_program_runs_exactly_where_its_machine_and_its_runtime_are(kept):
    with zstandard.open(kept.folder / "kept.tar.zst") as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        listing = json.load(archive.extractfile(archive.next()))
    (packed,) = (case for case in listing["cases"] if case["program"])
    system, architecture, version = listing["system"], listing["machine"]["architecture"], packed["compiler"]["version"]
    done = kept.run("kept.tar.zst", "-b", "iree")
    if (platform.system(), platform.machine()) != (system, architecture):
        assert done.status == 2 and f"was built for {system} on {architecture}" in done.err
    elif importlib.metadata.version("iree-base-runtime") != version:
        assert done.status == 3 and f"compiled by version {version}" in done.result()["reason"]
    else:
        assert 0 < done.ok()["accuracy"]["error"] < 1e-6
        assert done.ok()["metrics"]["compile_time"]["value"] == sum(packed["compile_ns"].values()) / 1e9
