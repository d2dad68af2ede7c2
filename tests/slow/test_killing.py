"""SIGKILL at each moment at which a job writes a file of its own."""

import functools
import itertools
import json

import pytest
import tiny
from killing import die_at


@pytest.mark.parametrize("command", [("run", "--budget", "10ms", "--only-time"), ("replay", "--save", "main")])
def test_a_job_that_is_killed_after_any_write_ends_whole_and_compiles_each_case_once(user, command):
    cases = (*tiny.DENSE, "--set", "opt.number=1,2", "--set", f"opt.log={user.folder}/compiles")
    for moment in itertools.count(1):
        user.write("compiles", "")
        before = set(user.folder.glob(".jitlap/runs/*"))
        cut = user.cold.jitlap(*command, *cases, prepare=functools.partial(die_at, moment))
        if cut.status == 0:
            break
        if not (made := set(user.folder.glob(".jitlap/runs/*")) - before):
            continue  # it had not begun
        whole = user.jitlap(command[0], "--resume")
        assert (whole.status, whole.json["id"], whole.json["pending"]) == (0, made.pop().name, [])
        assert whole.json.get("saved", "main") == "main"
        compiled = [json.loads(line)["options"]["number"] for line in (user.folder / "compiles").open()]
        assert compiled == [1, 2] or (command[0] == "replay" and compiled in ([1, 1, 2], [1, 2, 2])), moment
        assert user.jitlap("sync").json["stored"] == [], "it was not in the history"
    assert moment > 6
