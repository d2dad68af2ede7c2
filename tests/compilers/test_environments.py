"""What workers see of the environment, and workers in other interpreters."""

import importlib.metadata
import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import onnx_files
import pytest
from packaging.requirements import Requirement

import jitlap

SPY = """
import json, os, torch

def build():
    json.dump(dict(os.environ), open("seen.json", "w"))
    print(dict(os.environ))
    raise RuntimeError(f"cannot log in with {os.environ['HF_TOKEN']} or {os.environ['LAB_DOOR']}")
"""


def environment_with(folder, names):
    """A virtual environment that holds these installed distributions and nothing else."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for name in names:
        distribution = importlib.metadata.distribution(name)
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            (site / top).symlink_to(distribution.locate_file(top))
    return folder / "bin" / "python"


def with_dependencies(name):
    wanted = map(Requirement, importlib.metadata.requires(name) or [])
    needed = [one.name for one in wanted if one.marker is None or one.marker.evaluate({"extra": ""})]
    return {importlib.metadata.distribution(name).name}.union(*map(with_dependencies, needed))


def test_a_worker_needs_only_numpy_and_its_compiler(user):
    python = environment_with(user.folder / "bare", ["numpy", "onnxruntime"])
    for module in ("jitlap", "torch", "onnx", "pydantic"):
        assert subprocess.run([python, "-c", f"import {module}"], capture_output=True).returncode == 1
    done = user.run("-w", "zoo.py:recurrent", "-b", "onnxruntime,openvino", "--set", f"python={python}")
    compiler = done.ok("onnxruntime")["compiler"]
    assert compiler["interpreter"] == str(python)
    assert compiler["location"].startswith(str(user.folder / "bare"))
    missing = done.result("openvino cpu")
    assert missing["status"] == "unavailable"
    assert missing["reason"] == f"openvino is not installed. Run: uv pip install --python {python} openvino"
    assert done.status == 3


def test_the_base_install_works_and_names_the_missing_extra(user):
    python = environment_with(user.folder / "base", {"pip", *with_dependencies("jitlap")})
    done = user.jitlap("doctor", "-b", "iree,eager", python=python)
    assert [item["reason"] for item in done.json["backends"]] == [
        f"iree is not installed. Run: {python} -m pip install 'iree-base-compiler>=3.12' 'iree-base-runtime>=3.12' "
        "'onnx>=1.18' 'onnxscript>=0.5' 'torch>=2.9' 'transformers>=5'",
        f"torch is not installed. Run: {python} -m pip install 'torch>=2.9' 'transformers>=5'",
    ]
    assert done.status == 3


def test_doctor_tries_each_backend_and_names_a_missing_program(user):
    done = user.jitlap("doctor", "-b", "eager,inductor,tinygrad", env={"PATH": "", "CC": "no-clang", "CXX": "no-g++"})
    eager, inductor, tinygrad = (item for item in done.json["backends"] if item["device"] == "cpu")
    assert (eager["status"], inductor["status"], tinygrad["status"]) == ("ok", "unavailable", "unavailable")
    assert "install" in inductor["reason"]
    assert tinygrad["reason"] in done.out


def test_workers_see_only_listed_variables_and_no_secret_is_recorded(user):
    user.write("spy.py", SPY)
    secrets = {"HF_TOKEN": "hf_abcdefgh", "LAB_DOOR": "open-sesame-77", "HTTPS_PROXY": "http://me:hunter22@127.0.0.1:9"}
    shell = {**secrets, "STRAY": "1", "OMP_PROC_BIND": "close", "CUDA_VISIBLE_DEVICES": "3"}
    settings = ("--set", "env.MODE=fast", "--set", "env.MY_API_KEY=k-123456", "--set", "threads=1")
    done = user.run("-w", "spy.py:build", "--pass-env", "LAB_*", *settings, env=shell)

    seen = json.loads((user.folder / "seen.json").read_text())
    assert secrets.items() <= seen.items()
    assert (seen["MODE"], seen["MY_API_KEY"], seen["ORT_DISABLE_TELEMETRY"]) == ("fast", "k-123456", "1")
    assert not {"STRAY", "OMP_PROC_BIND"} & set(seen)
    assert "workers do not see OMP_PROC_BIND" in done.out
    recorded = done.result()["environment"]
    assert {"CUDA_VISIBLE_DEVICES": "3", "MODE": "fast", "OMP_NUM_THREADS": "1"}.items() <= recorded.items()
    assert "cannot log in with *** or ***" in done.result()["reason"]
    stored = [path.read_text(errors="replace") for path in (user.folder / ".jitlap").rglob("*") if path.is_file()]
    for secret in ("hf_abcdefgh", "open-sesame-77", "hunter22", "k-123456"):
        assert secret not in "".join([*stored, done.out, done.err])


def test_the_main_process_imports_no_framework(user):
    onnx_files.dense(user.folder / "dense.onnx")
    done = user.run("-w", "dense.onnx,probe", env={"PYTHONPROFILEIMPORTTIME": "1"}, python=sys.executable)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.err.splitlines()}
    assert done.status == 0
    assert "pydantic" in imported
    assert not imported & {"torch", "transformers", "onnx", "onnxruntime", "openvino", "jax", "iree", "tinygrad"}


@pytest.mark.parametrize("name", jitlap.__all__)
def test_each_public_name_loads_and_is_documented(name):
    assert getattr(jitlap, name).__doc__
