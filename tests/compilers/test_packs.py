"""Build here, run there."""

import io
import json
import sysconfig
import tarfile
import venv
from pathlib import Path

import numpy as np
import onnx_files
import pytest
import zstandard
from users import User

from jitlap.store.packs import END

OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HOME": "nothing-here", "JITLAP_CACHE": "cache"}


@pytest.fixture
def there(user):
    """Has none of the builder's files."""
    for model in user.folder.glob("*.py"):
        model.unlink()
    return user


@pytest.fixture(scope="module")
def models(regular):
    done = regular.jitlap("pack", "-w", "zoo.py:mlp", "-b", "iree,onnxruntime,eager", "-o", "models.tar.zst")
    assert (done.status, [case["is_compiled"] for case in done.json["cases"]]) == (0, [True, False, False])
    return regular.folder / "models.tar.zst"


def runtime_only(folder):
    """An interpreter with NumPy, IREE's runtime and ONNX Runtime, and neither a compiler nor PyTorch."""
    venv.create(folder)
    ours, (theirs,) = Path(sysconfig.get_path("purelib")), folder.glob("lib/*/site-packages")
    (theirs / "iree").mkdir()
    for pattern in ("numpy*", "onnxruntime*", "iree/runtime", "iree/_runtime*", "iree_base_runtime*", "ml_dtypes*"):
        for path in ours.glob(pattern):
            (theirs / path.relative_to(ours)).symlink_to(path)
    return folder / "bin" / "python"


def repacked(source, target, change):
    with zstandard.open(source, "rb") as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive}
    listing = json.loads(files["pack.json"])
    change(listing, files)
    with zstandard.open(target, "wb") as stream, tarfile.open(fileobj=stream, mode="w|") as archive:
        for name, data in (files | {"pack.json": json.dumps(listing).encode()}).items():
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    target.write_bytes(target.read_bytes() + END)
    return target


def test_a_pack_runs_with_only_the_runtime_and_its_compile_time_is_the_builders(there, models):
    python = runtime_only(there.folder / "runtime")
    done = there.run(models, "-b", "iree,onnxruntime", "--set", f"python={python}", env=OFFLINE)
    compiled, other = done.ok("iree"), done.ok("onnxruntime")
    with zstandard.open(models, "rb") as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        listed = json.load(archive.extractfile(archive.next()))["cases"][0]
    assert compiled["metrics"]["compile_time"]["value"] == sum(listed["compile_ns"].values()) / 1e9
    assert "compile_time is the builder's" in done.out and compiled["compiled_on"] and not other["compiled_on"]
    assert "building the model\n" not in there.log(other) and compiled["accuracy"]["error"] < 1e-5


def test_a_model_that_runs_as_code_brings_its_files(there, models):
    assert there.run(models, "-b", "eager", env=OFFLINE).ok()["case"].startswith("zoo.py:mlp")


def test_the_users_own_data_and_the_held_out_inputs_travel(regular, there):
    onnx_files.dense(regular.folder / "dense.onnx")
    np.savez(regular.folder / "in.npz", x=np.linspace(-1, 1, 128).reshape(2, 64))
    np.savez(regular.folder / "out.npz", y=np.linspace(-1, 1, 128).reshape(2, 64))
    cases = [{"inputs": "in.npz"}, {"inputs": "in.npz", "backend": "openvino", "expected": "out.npz"}]
    regular.write("own.yaml", json.dumps({"cases": [{"workload": "dense.onnx", **case} for case in cases]}))
    regular.jitlap("pack", "own.yaml", "-o", there.folder / "own.tar.zst")
    for name in ("in.npz", "out.npz", "dense.onnx"):
        (regular.folder / name).unlink()
    done = there.run("own.tar.zst", env=OFFLINE)
    assert done.ok("onnxruntime")["accuracy"]["not_varied"] == []
    assert "held-out inputs" in there.log(done.result("onnxruntime"))
    assert done.result("openvino")["status"] == "wrong"


def test_a_hub_model_on_eager_needs_no_network(regular, there):
    regular.jitlap("pack", "-w", "resnet50", "-o", there.folder / "hub.tar.zst")
    assert there.run("hub.tar.zst", env=OFFLINE).ok()


def test_a_program_for_a_gpu_is_compiled_without_one_and_is_not_run_on_another_device(regular, there):
    flags = ("-w", "zoo.py:mlp", "-b", "iree", "--set", "target=gfx90a", "--set", "device=rocm")
    assert regular.jitlap("pack", *flags, "-o", there.folder / "gpu.tar.zst").json["cases"][0]["is_compiled"]
    refused = there.run("gpu.tar.zst", "--set", "device=cpu")
    assert refused.status == 2 and "was compiled for gfx90a, not for cpu" in refused.err
    assert "only `jitlap run` takes" in there.jitlap("ab", "gpu.tar.zst").err
    assert "fixed when the pack was made" in there.run("gpu.tar.zst", "--set", "precision=fp16").err


@pytest.mark.needs("git")
@pytest.mark.parametrize("ref", [(), ("--set", "git=HEAD")])
def test_the_builds_declared_outputs_go_through_the_store_and_a_failure_is_not_dropped(tmp_path_factory, there, ref):
    builder, store = User(tmp_path_factory.mktemp("builder")), ("--artifacts", there.folder / "store")
    suite = {"build": "mkdir out; cp tool.sh out/tool; chmod +x out/tool; touch junk", "build_outputs": ["out"]}
    suite["cases"] = [{"name": "tool", "command": "out/tool; test ! -e junk", "expect": "built"}]
    other = "mkdir out; echo 'echo another' > out/tool; chmod +x out/tool"
    suite["cases"].append({"name": "other", "build": other, "command": "out/tool", "expect": "another"})
    suite["cases"].append({"name": "lost", "command": "true", "build_outputs": "nothing"})
    commit = builder.commit("start", {"tool.sh": "#!/bin/sh\necho built", "nightly.yaml": json.dumps(suite)})
    before = builder.snapshot()
    packed = builder.jitlap("pack", "nightly.yaml", *ref, *store)
    assert (packed.status, packed.json["pack"], builder.snapshot()) == (1, "pack:nightly", before)
    assert there.jitlap("gc", "--older-than", "1d", "--db", "history.db", *store).status == 0
    done = there.run("pack:nightly", *store)
    assert done.ok("tool") and done.ok("other") and done.json["source"]["commit"] == commit
    assert done.status == 1 and "the build left no nothing" in done.result("lost")["reason"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda _, files: files.update({(name := list(files)[-1]): bytes(len(files[name]))}), "other content"),
        (lambda _, files: files.popitem(), "it lacks"),
        (lambda _, files: files.update({"../outside": b""}), "is not as it is listed"),
        (lambda listing, _: listing["files"].update({"../outside": {"digest": "0" * 64, "size": 0}}), "is damaged"),
        (lambda listing, _: listing.update(format=99), "Upgrade jitlap"),
        (lambda listing, _: listing["machine"].update(architecture="riscv64"), "was built for Linux on riscv64"),
        (lambda listing, _: listing["cases"][0]["cpu_features"].append("avx1024"), "avx1024, which this one lacks"),
    ],
)
def test_a_damaged_or_mismatched_pack_is_refused_before_anything_runs(there, models, change, said):
    done = there.run(repacked(models, there.folder / "bad.tar.zst", change))
    assert done.status == 2 and said in done.err and not (there.folder / ".jitlap").exists()


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda data: data[: len(data) // 2], "is damaged: "),
        (lambda data: data[:-2], "is damaged: it has been cut short"),
        (lambda data: b"", "is damaged: "),
        (lambda data: data[:900] + bytes([data[900] ^ 0xFF]) + data[901:], "is damaged: "),
    ],
    ids=["half", "last bytes", "empty", "one byte"],
)
def test_a_pack_that_was_cut_short_or_garbled_is_refused(there, models, spoil, said):
    (there.folder / "bad.tar.zst").write_bytes(spoil(models.read_bytes()))
    done = there.run("bad.tar.zst")
    assert (done.status, done.json) == (2, None) and not (there.folder / ".jitlap").exists()
    assert f"bad.tar.zst: {said}" in done.err and "Copy it again, or pack it again" in done.err


def test_another_version_of_the_runtime_is_refused(there, models):
    old = repacked(
        models, there.folder / "old.tar.zst", lambda listing, _: listing["cases"][0]["compiler"].update(version="0.1")
    )
    done = there.run(old, "-b", "iree")
    assert done.status == 3 and "compiled by version 0.1" in done.result()["reason"]
