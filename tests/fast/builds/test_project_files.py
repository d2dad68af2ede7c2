"""Wherever a workload's file lies and however it is named, the other machine finds it."""

import shutil
from pathlib import Path

import pytest

from jitlap.builds import project_files
from jitlap.record.case import Case
from jitlap.suite import workloads


def send(case, there):
    sent = project_files.gather([case])
    for inside, path in sent.files.items():
        (there / inside).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, there / inside)
    return sent.moved(case, there)


@pytest.mark.parametrize("start", ["../data", "{home}/data"])
def test_the_users_own_data_and_reference_are_sent_too(tmp_path, start):
    home, there = tmp_path / "home", tmp_path / "there"
    for name in ("suite/model.onnx", "data/in.npz", "data/set_0/output_0.pb", "data/first.py"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("def build(): ...")
    named = {"inputs": "in.npz", "expected": "set_0", "reference": "first.py:build"}
    settings = {key: f"{start.format(home=home)}/{name}" for key, name in named.items()}
    moved = send(Case({"workload": "model.onnx", "precision": "fp32", **settings}, home / "suite"), there)
    shutil.rmtree(home)

    recipe = workloads.recipe(moved)
    assert all(getattr(recipe, key).startswith(str(there)) for key in named)
    assert Path(recipe.expected, "output_0.pb").exists()


@pytest.mark.parametrize("name", ["mine.py:build", "Mine.PY:build", "model.onnx", "link.onnx"])
@pytest.mark.parametrize("place", ["suite", "beside"])
@pytest.mark.parametrize("start", ["..", "~", "{home}"])
def test_a_workload_is_found_among_the_files_that_were_sent(tmp_path, monkeypatch, start, place, name):
    home, there = tmp_path / "home", tmp_path / "there"
    monkeypatch.setenv("HOME", str(home))
    for folder in ("suite", "beside", "blobs"):
        (home / folder).mkdir(parents=True)
    file = home / place / name.partition(":")[0]
    if name == "link.onnx":  # as in the hub's cache
        file.symlink_to("../blobs/1f2e")
    file.write_text("def build(): ...")
    case = Case({"workload": f"{start.format(home=home)}/{place}/{name}"}, home / "suite")

    moved = send(case, there)
    shutil.rmtree(home)

    found = workloads.resolve(moved.settings["workload"], moved.folder)
    assert found.file.startswith(str(there)) and found.function == (name.partition(":")[2] or None)
