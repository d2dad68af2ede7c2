"""The tutorials' readers type their commands as they stand, and get what the pages show."""

import re
import shlex
import subprocess
import sys

import planted
import pytest
from backends import TINYGRAD
from manual import PAGES, ROOT, save_files


def commands(page):
    return [shlex.split(line) for line in re.findall(r"^\$ jitlap (.*)", PAGES[ROOT / "docs" / page], re.M)]


def test_choosing_a_runtime(user):
    floats, quantised = (save_files(user).run(*words[1:]) for words in commands("choosing.md"))
    assert [result["status"] for result in floats.results + quantised.results] == ["ok"] * 10
    assert "vs eager" in floats.out and "quantising lost" in quantised.out
    assert "over the 1 workload that all pass" in (user.folder / "report.html").read_text()


@pytest.mark.needs("git")
@pytest.mark.parametrize("backend", [TINYGRAD])
def test_guarding_a_compilers_pull_requests(user, backend):
    ab, init = commands("guarding.md")
    planted.copy_tinygrad(save_files(user).folder)
    user.commit("start", {".gitignore": "__pycache__\n"})
    user.git("add", "tinygrad", "mlp.py", "perf.yaml")
    user.git("branch", "master", user.commit("add the compiler"))
    file, old, new = re.search(r"in `(\S+)`, replace `(.+)` with `(.+)`", PAGES[ROOT / "docs/guarding.md"]).groups()
    user.write(file, (user.folder / file).read_text().replace(old, new))
    done = user.jitlap(*ab)
    assert (done.status, done.comparison()["verdict"], len(done.sides["kernels"]["changed"])) == (1, "slower", 2)
    assert user.jitlap(*init, "--requirement", "@ git+https://example.com/jitlap").status == 0


def test_chasing_a_wrong_result(user):
    run, reduce = commands("chasing.md")
    assert [result["status"] for result in save_files(user).run(*run[1:]).results] == ["ok", "ok", "wrong"]
    case = user.jitlap(*reduce).case
    assert (case["blame"], [(op["name"], op["source"]) for op in case["ops"]]) == (
        "compiler",
        [("Sub", "frames.py:12")],
    )
    for command, said in [([case["reproducer"]], "is there"), (["-m", "pytest", "test_frames.py"], "relative error")]:
        done = subprocess.run([sys.executable, *command], cwd=user.folder, capture_output=True, text=True)
        assert done.returncode == 1 and said in done.stdout + done.stderr
