"""What each release stored still opens whole. Every later version must pass this."""

import json
import platform
import tarfile
from pathlib import Path

import pytest
from users import User

import jitlap

RELEASES = sorted(path.parent.name for path in Path(__file__).parent.glob("*/project.tar.xz"))


@pytest.fixture(params=RELEASES)
def kept(request, tmp_path):
    with tarfile.open(Path(__file__).parent / request.param / "project.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return User(tmp_path)


@pytest.fixture
def newer_jobs(request):
    """Those that 0.1.0 lacks. A later set has one record of each."""
    return set() if request.node.callspec.params["kept"] == "0.1.0" else {"reduce"}


def holds(now, then):
    """A later version may add fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    return len(now) == len(then) and all(map(holds, now, then)) if isinstance(then, list) else now == then


def test_this_version_has_left_a_set():
    assert jitlap.__version__.partition(".dev")[0] in RELEASES or ".dev" in jitlap.__version__


def test_each_run_folder_and_its_copy_in_the_history_open_whole(kept, newer_jobs, monkeypatch):
    monkeypatch.chdir(kept.folder / "store")
    kinds = set()
    for path in kept.folder.glob(".jitlap/runs/*/run.json"):
        then = json.loads(path.read_bytes())
        for record in (jitlap.load_run(path), jitlap.load_run(then["id"], db=kept.folder / ".jitlap/history.db")):
            assert holds(record.model_dump(mode="json"), then)
        kinds.add(then["kind"])
    assert kinds == {"run", "ab", "bisect", "replay", "profile"} | newer_jobs


def test_the_history_keeps_its_series_and_its_acceptance_and_takes_a_new_run(kept, newer_jobs):
    (change,) = kept.jitlap("changes", "--metric", "latency", "-k", "script").json["changes"]
    assert (change["state"], change["note"], round(change["ratio"], 2)) == ("accepted", "on purpose", 2)
    assert kept.run("suite.yaml", "-k", "script").json["history_error"] is None
    assert kept.jitlap("report").json["runs"] == 21 + len(newer_jobs)


def test_the_artifact_store_fills_a_new_history(kept, newer_jobs):
    assert len(kept.jitlap("sync", "--artifacts", "store", "--db", "new.db").json["stored"]) == 20 + len(newer_jobs)


def test_the_suite_has_the_same_cases(kept):
    assert [one["case"] for one in kept.jitlap("list", "suite.yaml").json["cases"]] == [
        "dense.onnx onnxruntime cpu fp32 threads=1",
        "dense.onnx iree cpu fp32 opt.iree-llvmcpu-target-cpu=generic threads=1",
        "script",
        "broken",
    ]


def test_the_reference_is_still_a_base(kept):
    case = kept.jitlap("replay", "suite.yaml", "-k", "onnxruntime", "--against", "main").case
    assert case["verdict"] in ("same", "changed") and case["base"]["status"] == "ok"


def test_the_pack_runs(kept):
    """Its IREE program is for one version of the runtime, and for x86-64."""
    assert kept.run("kept.tar.zst", "-b", "onnxruntime,command").status == 0
    compiled = kept.run("kept.tar.zst", "-b", "iree")
    assert (
        platform.machine() != "x86_64" or compiled.status == 0 or "compiled by version" in compiled.result()["reason"]
    )
