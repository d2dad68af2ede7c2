"""Sides from git and from pip."""

import importlib.util
import sys
import venv
import zipfile
from pathlib import Path

import numpy as np
import onnx_files
import pytest
from backends import TINYGRAD

pytestmark = pytest.mark.needs("git")

MODEL = """
import torch
from parts import WIDTH

def build():
    return torch.nn.Linear(WIDTH, WIDTH), torch.ones(1, WIDTH)
"""


def test_a_workload_in_the_repository_comes_from_each_checkout_with_its_own_bundle(user):
    user.commit("no model yet")
    user.commit("narrow", {"models/net.py": MODEL, "src/parts.py": "WIDTH = 4\n"})
    user.commit("wide", {"src/parts.py": "WIDTH = 8\n"})
    done = user.run("-w", "models/net.py:build", "--set", "git=HEAD~2,HEAD~1,main")
    shapes = [np.load(user.bundle(result) / "reference" / "0-0.npy").shape for result in done.results[1:]]
    assert shapes == [(1, 4), (1, 8)]
    assert "supplied no compiler, workload or command" in done.results[0]["reason"]


def test_a_checkout_that_supplies_nothing_is_refused(user):
    onnx_files.dense(user.folder / "dense.onnx")
    user.commit("one", {"notes.txt": ""})
    done = user.jitlap("ab", "-w", "dense.onnx", "--base", "git=main", "--head", "git=HEAD")
    assert (done.status, done.json) == (2, None)
    assert "supplied no compiler, workload or command" in done.err
    assert "Did you mean 'main'?" in user.jitlap("ab", "-w", "dense.onnx", "--base", "git=mian").err


def test_a_checkout_keeps_what_its_build_changed_and_not_what_a_command_did(user):
    user.commit("one", {"figure": "committed", "made": "committed"})
    case = ("--command", "cat figure made", "--build", "echo built > made", "--set", "git=HEAD")
    user.run(*case, "--set", "setup=echo patched | tee figure made", "--expect", "patched").ok()
    user.run(*case, "--expect", "committedbuilt").ok()


def test_an_absolute_path_into_the_repository_is_each_sides_own(user):
    user.commit("one", {"figure": "10.00"})
    user.write("figure", "20.00")
    done = user.jitlap("ab", "--command", f"cat {user.folder}/figure", "--metric", "count={}", "--base", "git=HEAD")
    assert done.comparison("count")["ratio"] == pytest.approx(2)


def test_the_working_tree_is_built_afresh_in_a_copy(user):
    user.commit("one", {"main.c": "committed", "gone.c": "gone", ".gitignore": "built\n"})
    user.write("built", "stale"), (user.folder / "gone.c").unlink()
    case = ("--command", "cat built", "--build", "git rev-parse HEAD; cat *.c > built", "--set", "git=.")
    for edit in ("first", "again"):
        user.write("main.c", edit), user.write("new.c", "+new")
        before = user.snapshot()
        assert user.log(user.run(*case, "--expect", f"{edit}+new").ok()).count("gone") == 0
        assert user.snapshot() == before
    assert "building" not in user.run(*case).err


def test_an_editable_install_of_the_working_tree_gives_way_to_the_checkout(user, tmp_path_factory):
    user.commit("one", {"lib/speed.py": "print('count 10.00')"})
    user.write("lib/speed.py", "print('count 20.00')")
    venv.create(home := tmp_path_factory.mktemp("environment"))
    (next(home.glob("lib/*/site-packages")) / "speed.pth").write_text(str(user.folder / "lib"))
    case = ("--command", "python -m speed", "--metric", "count=count {}", "--set", f"python={home}")
    assert user.jitlap("ab", *case, "--base", "git=HEAD").comparison("count")["ratio"] == pytest.approx(2)


def test_the_files_that_pip_names_are_each_sides_own(user):
    user.commit("one", {"needs.txt": "iniconfig==2.0.0"})
    user.write("needs.txt", "iniconfig==2.1.0")
    done = user.run("--command", "true", "--set", "pip=-r needs.txt", "--set", "git=HEAD,.")
    assert [result["build"]["packages"] for result in done.results] == [["iniconfig==2.0.0"], ["iniconfig==2.1.0"]]


def test_bytecode_is_written_whatever_the_shell_says_so_that_both_sides_have_it(user):
    line = "{python} -c 'import sys; print(sys.dont_write_bytecode)'"
    assert user.run("--command", line, "--expect", "False", env={"PYTHONDONTWRITEBYTECODE": "1"}).ok()


def test_in_a_compilers_own_repository_another_copy_is_not_filed_under_its_commit(user):
    onnx_files.dense(user.folder / "dense.onnx")
    installed = Path(importlib.util.find_spec("onnxruntime").origin).read_bytes().decode()
    user.commit("as installed", {"onnxruntime/__init__.py": installed})
    assert user.run("-w", "dense.onnx").ok()
    user.commit("changed", {"onnxruntime/__init__.py": installed + "# changed\n"})
    done = user.run("-w", "dense.onnx")
    assert done.status == 3 and all(choice in done.result()["reason"] for choice in ("git=.", "python="))
    assert user.run("-w", "dense.onnx", "--set", f"python={sys.executable}").ok()


def test_a_command_imports_the_repositorys_package_before_an_installed_copy_with_other_code(user):
    user.commit("start", {"onnx/__init__.py": "print('the tree')", "bench/run.py": "import onnx"})
    script = ("--command", "{python} bench/run.py", "--expect", "the tree")
    assert user.run(*script).ok()
    asked = user.run(*script, "--set", f"python={sys.executable}", env={"PYTHONPATH": ""})  # which names no folder
    assert asked.result()["status"] != "ok"


def test_a_command_runs_in_a_built_checkout_with_its_submodules(user, new_user):
    library = new_user()
    library.commit("old", {"figure": "10.0"})
    suite = f"""
build: cp lib/figure built; echo x >> {library.folder}/builds
cases: [{{command: "echo took $(cat ../built) ms", metric.latency: "took {{}} ms", name: script}}]
"""
    user.commit("suite", {"bench/suite.yaml": suite})
    user.git("submodule", "add", "-q", library.folder, "lib")
    user.commit("old library")
    library.commit("new", {"figure": "20.0"})
    user.git("-C", "lib", "pull", "-q")
    user.git("add", "lib")
    user.commit("new library")
    before = user.snapshot()
    hook = {"GIT_DIR": str(user.folder / ".git"), "GIT_INDEX_FILE": str(user.folder / ".git" / "index")}
    for _ in range(2):
        done = user.jitlap("ab", "bench/suite.yaml", "--base", "git=HEAD~", "--head", "git=HEAD", env=hook)
        assert done.comparison()["ratio"] == pytest.approx(2)
    assert (library.folder / "builds").read_text() == "x\nx\n"
    assert user.snapshot() == before


@pytest.mark.parametrize("backend", [TINYGRAD])
def test_pip_builds_an_environment_once_and_the_adapter_works_on_the_older_tinygrad(user, backend):
    arguments = ("-w", "zoo.py:mixed,zoo.py:recurrent", "-b", backend, "--set", "pip=tinygrad==0.13.0")
    done = user.run(*arguments)
    for name in ("mixed", "recurrent"):
        assert done.ok(name)["compiler"]["version"] == "0.13.0"
    installed = {package.partition("==")[0].replace("_", "-") for package in done.results[0]["build"]["packages"]}
    assert installed == {"tinygrad", "numpy", "onnx", "ml-dtypes", "protobuf"}
    assert "installing" in done.err
    assert "installing" not in user.run(*arguments, "-k", "mixed").err


def test_an_unpinned_nightly_is_resolved_again_each_run(user):
    def publish(version):
        (user.folder / "wheels").mkdir(exist_ok=True)
        with zipfile.ZipFile(user.folder / "wheels" / f"nightly-{version}-py3-none-any.whl", "w") as wheel:
            info = f"nightly-{version}.dist-info"
            wheel.writestr("nightly.py", f"print('this is {version}')")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: nightly\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")

    def run(pip, version):
        return user.run("--command", "python -m nightly", "--expect", f"this is {version}", "--set", f"pip={pip}")

    user.write("needs.txt", "nightly\n")
    options = "--no-index -f wheels -r needs.txt"
    publish("1.0")
    assert run(f"--pre {options}", "1.0").ok()["build"]["packages"] == ["nightly==1.0"]
    publish("2.0.dev1")
    assert run(f"--pre {options}", "2.0.dev1").ok()
    assert "installing" not in run(f"--pre {options}", "2.0.dev1").err
    assert run(options, "1.0").ok()
    absent = run(f"{options} nightly==7", "7")
    assert (absent.status, absent.result()["status"]) == (3, "unavailable")
    assert "nightly==7" in absent.result()["reason"]
