"""Children are forks of a server where that is safe, and bundles are shared where the model is the same."""

import json
import os
import signal

import psutil
import pytest
import tiny
from waiting import started, until

MODEL = """
import subprocess
{}
def build():
    with open({!r}, "a") as log:
        log.write(".")
    return "zoo-mlp-fp32"
"""


def compiles(user):
    return [json.loads(line) for line in (user.folder / "compiles").read_text().splitlines()]


def logged(user):
    return (*tiny.DENSE, "--set", f"opt.log={user.folder}/compiles")


def test_many_cases_import_their_compiler_once_and_each_has_its_own_process_and_scratch(user):
    assert user.run(*logged(user), "--set", "param.batch=1,2,3").status == 0
    assert [len({line[key] for line in compiles(user)}) for key in ("importer", "pid", "tmp")] == [1, 3, 3]
    assert not any(os.path.exists(line["tmp"]) for line in compiles(user))


@pytest.mark.parametrize("command", [("run", "--processes", "3", "--only-time"), ("ab",)])
def test_processes_that_repeat_a_case_are_no_forks(user, command):
    user.jitlap(*command, *logged(user), "--budget", "50ms")
    repeats = compiles(user)[-2:]
    assert [line["importer"] for line in repeats] == [line["pid"] for line in repeats]


def test_a_killed_server_costs_only_the_case_that_is_running(user):
    gate = ("--set", f"opt.gate={user.folder}/gate", "--set", "param.batch=1,2")
    with user.fork("run", *logged(user), *gate, "--budget", "50ms", "--json", "out.json"):
        started(user.folder, "gate")
        os.kill(compiles(user)[0]["importer"], signal.SIGKILL)
        until(lambda: not psutil.pid_exists(compiles(user)[0]["pid"]))
        user.write("gate.go", "")
    results = json.loads((user.folder / "out.json").read_bytes())["results"]
    assert [result["status"] for result in results] == ["failed", "ok"]


@pytest.mark.needs("git")
@pytest.mark.parametrize(
    ("code", "is_tracked", "change", "builds"),
    [
        ("", False, {}, 1),
        ("", True, {}, 1),
        ("import helper", True, {}, 1),
        ("import helper", True, {"helper.py": "N = 2"}, 2),
        ("open(__file__.replace('model.py', 'size.txt')).read()", True, {"size.txt": "2"}, 2),
        ("try: import extra\nexcept ImportError: pass", True, {"extra.py": ""}, 2),
        ("subprocess.run(['true'])", False, {}, 2),
    ],
)
def test_commits_share_a_bundle_only_if_the_model_is_the_same(user, tmp_path_factory, code, is_tracked, change, builds):
    log = tmp_path_factory.mktemp("log") / "builds"
    model = {"model.py": MODEL.format(code, str(log))}
    first = user.commit("1", tiny.compiler() | {"helper.py": "N = 1", "size.txt": "1"} | (model if is_tracked else {}))
    second = user.commit("2", tiny.compiler(tile=2) | change)
    user.write("model.py", model["model.py"])
    results = user.run("-w", "model.py:build", "-b", "numpy", "--set", f"git={first},{second}").results
    assert [result["status"] for result in results] == ["ok", "ok"]
    assert len({result["bundle"] for result in results}) == len(log.read_text()) == builds
