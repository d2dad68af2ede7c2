"""Ctrl-C, SIGKILL and --resume."""

import json
import signal

import psutil
import pytest
import tiny
from waiting import until

WAITS = """
import os, time

def build():
    while not os.path.exists("go"):
        open("waiting", "w").close()
        time.sleep(0.05)
    return "zoo-mlp-fp32"
"""


@pytest.mark.parametrize(
    ("number", "when"), [(signal.SIGKILL, "build"), (signal.SIGKILL, "run"), (signal.SIGINT, "run")]
)
def test_no_child_and_no_scratch_folder_outlives_jitlap(user, number, when):
    (scratch := user.folder / "tmp").mkdir()
    arguments = tiny.breaking(user, "family", when)
    with user.cold.fork("run", *arguments, env={"TMPDIR": str(scratch)}) as process:
        until((user.folder / "pids").exists)
        family = psutil.Process(process.pid).children(recursive=True)
        assert set(map(int, (user.folder / "pids").read_text().split())) <= {member.pid for member in family}
        assert list(scratch.iterdir())
        process.send_signal(number)
        process.communicate()

    def has_ended(member):
        try:
            return member.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(lambda: all(map(has_ended, family)))
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_what_is_finished_is_kept_and_resume_does_the_rest(user, number):
    user.write("waits.py", WAITS)
    with user.fork(
        "run", "-w", "dense.onnx,waits.py:build", "-b", "numpy", "--budget", "50ms", "--json", "cut.json"
    ) as process:
        until((user.folder / "waiting").exists)
        assert "is still going" in user.jitlap("run", "--resume").err
        process.send_signal(number)
        out, err = process.communicate()
    cut = user.jitlap("show")
    assert cut.json["pending"] == ["waits.py:build numpy cpu fp32"]
    assert "1 ok, 1 not run" in cut.out
    if number == signal.SIGINT:
        assert process.returncode == 130
        assert out == cut.out
        assert f"jitlap run --resume {cut.json['id']}" in err
        assert json.loads((user.folder / "cut.json").read_bytes()) == cut.json

    user.write("go", "")
    whole = user.jitlap("run", "--resume")
    assert (whole.status, whole.json["id"], whole.json["pending"]) == (0, cut.json["id"], [])
    assert whole.results == [cut.ok("dense.onnx"), whole.ok("waits.py")]
    assert "no unfinished run" in user.jitlap("run", "--resume").err


@pytest.mark.needs("git")
def test_a_run_is_not_resumed_on_code_that_was_edited_since(user):
    user.commit("start", {"bench.sh": "test -e again || { touch again; kill -INT $(cat pid); sleep 60; }"})
    process = user.fork("run", "--command", "until test -s pid; do sleep 0.1; done; sh bench.sh")
    user.write("pid", str(process.pid))
    process.communicate()
    user.write("bench.sh", "true")
    refused = user.jitlap("run", "--resume")
    assert refused.status == 2 and "tracked files have changed" in refused.err
    user.git("checkout", "bench.sh")
    assert user.jitlap("run", "--resume").json["source"]["dirty"] is False
