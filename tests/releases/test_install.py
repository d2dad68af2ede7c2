"""jitlap as a package, in a new environment outside the checkout."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile

import onnx_files
import pytest
import uv
from manual import BLOCKS, ROOT
from users import User

from jitlap.builds import venvs

pytestmark = pytest.mark.needs("git")


def pip(python, *arguments):
    command = [sys.executable, "-m", "pip", "--python", python, "--quiet", *arguments]
    subprocess.run([*command, "--constraint", ROOT / "constraints.txt"], check=True, capture_output=True)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """Of the files as they are now."""
    copy = User(tmp_path_factory.mktemp("repository"))
    shutil.copytree(ROOT / "src", copy.folder / "src", symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "action.yml"):
        shutil.copy(ROOT / name, copy.folder)
    copy.commit("empty")
    copy.git("add", "src", "pyproject.toml", "README.md", "action.yml")
    copy.commit("jitlap")
    return copy.folder


@pytest.fixture(scope="module")
def python(repository, tmp_path_factory):
    venv.create(home := tmp_path_factory.mktemp("environment"))
    pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", home, repository)
    (wheel,) = home.glob("*.whl")
    wanted = {path.relative_to(repository / "src").as_posix() for path in repository.glob("src/**/*") if path.is_file()}
    assert "jitlap/py.typed" in wanted and wanted <= set(zipfile.ZipFile(wheel).namelist())
    pip(home / "bin/python", "install", "--no-compile", wheel)
    return home / "bin/python"


def test_the_wheel_does_its_jobs_with_no_ml_framework(user, python):
    assert not [path for name in ("torch", "onnx", "jax", "dask") for path in python.parents[1].glob(f"lib/*/*/{name}")]
    commands = [
        ("run", "--command", "true", "--html", "run.html"),
        ("report",),
        ("init", "--github", "--requirement", "@ git+https://example.com/jitlap"),
        ("schema",),
        ("list",),
    ]
    assert [user.jitlap(*command, python=python).status for command in commands] == [0] * len(commands)
    assert (user.folder / ".github/actions/jitlap/action.yml").read_text() == (ROOT / "action.yml").read_text()
    missing = user.run("-w", "resnet50", python=python)
    assert missing.status == 3 and "torch is not installed. Run: " in missing.result()["reason"]
    assert "'distributed>=" in user.run("--command", "true", "--cluster", "127.0.0.1:1", python=python).err


def test_the_lowest_versions_that_it_asks_for_work(user, repository, tmp_path_factory):
    venv.create(home := tmp_path_factory.mktemp("lowest"))
    lowest = ("--python", python := home / "bin/python", "--resolution", "lowest-direct", "--no-cache")
    # Only the packages that pyproject.toml names itself count as direct.
    for arguments in (("--only-binary", ":all:", "-r", repository / "pyproject.toml"), ("--no-deps", repository)):
        subprocess.run(
            [uv.find_uv_bin(), "pip", "install", "-q", *lowest, *arguments], env=venvs.uv_environment(), check=True
        )
    assert list(home.glob("lib/*/*/click-8.4.0.dist-info"))
    user.write(
        "old.csv", "commit,case,metric,value,unit\n" + "".join(f"{n:07},a,latency,{n // 9 + 1},ms\n" for n in range(18))
    )
    assert user.jitlap("import", "old.csv", python=python).status == 0
    assert user.jitlap("changes", python=python).json["changes"][0]["ratio"] == pytest.approx(2, rel=0.01)
    script = ("--command", "echo took 2.000 ms", "--metric", "latency=took {} ms", "--artifacts", "store")
    commands = [("run", *script, "--html", "run.html"), ("ab", *script), ("report",), ("sync", "--artifacts", "store")]
    commands += [("export", "-o", "all.csv"), ("init",), ("list", "suite.yaml"), ("schema",), ("history",)]
    assert [user.jitlap(*command, python=python).status for command in commands] == [0] * len(commands)


def test_workflows_install_it_from_where_it_came(user, python, tmp_path_factory, repository):
    refused = user.jitlap("init", "--github", python=python)
    assert refused.status == 2 and "--requirement" in refused.err and not (user.folder / ".github").exists()
    clone = User(tmp_path_factory.mktemp("elsewhere"))
    clone.git("clone", "-q", repository, "clone")
    clone.git("-C", "clone", "remote", "set-url", "origin", "https://me:hunter22@example.com/lab/jitlap.git")
    pip(python, "install", "--force-reinstall", "--no-deps", clone.folder / "clone")
    assert user.jitlap("init", "--github", python=python).status == 0
    source = f"@ git+https://example.com/lab/jitlap.git@{clone.git('-C', 'clone', 'rev-parse', 'HEAD')}"
    assert f"requirement: '{source}'" in (user.folder / ".github/workflows/jitlap-main.yml").read_text()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("jitlap bis", "plain,bisect"),
        ("jitlap run --slo", "plain,--slots"),
        ("jitlap ab -b eager,ti", "plain,eager,tinygrad"),
        ("jitlap run -w resn", "plain,resnet50"),
        ("jitlap run --set prec", "plain,precision="),
        ("jitlap run sui", "file,sui"),
    ],
)
def test_the_shell_completes(python, typed, offered):
    told = {"_JITLAP_COMPLETE": "bash_complete", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert subprocess.check_output([python.with_name("jitlap")], env=os.environ | told, text=True).split() == [offered]


def test_from_a_git_url_it_runs_a_third_partys_backend_made_from_the_docs_alone(user, python, repository):
    (code,) = (text for _, text in BLOCKS if text.startswith("# reference_backend.py"))
    (project,) = (text for kind, text in BLOCKS if kind == "toml" and "jitlap.backends" in text)
    user.write("plugin/reference_backend.py", code)
    pip(python, "install", "--force-reinstall", "--no-deps", f"git+{repository.as_uri()}")
    pip(python, "install", "--no-compile", user.write("plugin/pyproject.toml", project).parent, "onnxruntime")
    shutil.rmtree(user.folder / "plugin")
    onnx_files.dense(user.folder / "dense.onnx")
    assert user.run("-w", "dense.onnx", "-b", "reference", python=python).ok()["compiler"]["name"] == "onnx"
