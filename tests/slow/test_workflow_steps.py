"""The shell steps of the workflows and of the action, run as a runner would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
from github import actions, pull_event
from histories import Lab
from ruamel.yaml import YAML
from workflows import INIT, play, workflow

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.needs("git")


def test_an_acceptance_waits_for_no_push_and_reaches_a_later_history(user):
    user.jitlap(*INIT)
    main = workflow(user, "main")
    assert main["concurrency"]["group"] == "${{ inputs.accept && 'jitlap-accept' || 'jitlap-history' }}"
    main["jobs"]["measure"]["steps"] = [
        step for step in main["jobs"]["measure"]["steps"] if "ACCEPT" in step.get("env", ())
    ]
    lab = Lab(user.folder, history := user.folder / ".jitlap/history.db")
    lab.series([1] * 9 + [2] * 9)
    (change,), before = lab.changes().changes, history.read_bytes()
    assert play(user, {}, main, "measure") == [1]
    assert play(user, {"ACCEPT": change.id, "NOTE": "known"}, main, "measure") == [0]
    history.write_bytes(before)  # as a push's job restores it
    assert play(user, {}, main, "measure") == [0]


def test_their_steps_take_a_slowdown_from_main_to_the_comment_and_the_dashboard(origin, github, tmp_path):
    origin.git("add", "dense.onnx")
    suite = {"suite.yaml": "cases: [{workload: dense.onnx, backend: numpy}]\n"}
    main = origin.commit("use a compiler", suite | tiny.compiler(pause=0.002))
    origin.jitlap(*INIT)
    pushed = actions(tmp_path, None, {}, "push", GITHUB_SHA=main, GITHUB_REF_NAME="main")
    on_main = origin.check_out(main, "main", depth=99)
    assert play(on_main, pushed, workflow(origin, "main"), "measure") == [0, 0, 0]
    assert play(on_main, pushed, workflow(origin, "dashboard"), "compare") == [0, 0]
    assert "Nothing is broken" in (tmp_path / "site/index.html").read_text()

    origin.git("checkout", "-q", "-b", "slow")
    head = github.pull["head"]["sha"] = origin.commit("slower", tiny.compiler(pause=0.02, tile=4))
    origin.git("checkout", "-q", "--detach", "main")
    origin.git("merge", "-q", "--no-ff", "-m", "merge", "slow")
    job = origin.check_out(merge := origin.git("rev-parse", "HEAD"), depth=2)
    shutil.copytree(on_main.folder / ".jitlap/references", job.folder / ".jitlap/references")
    asked = actions(tmp_path, github, pull_event(head), GITHUB_SHA=merge)
    assert play(job, asked, workflow(origin, "pull-request"), "measure") == [1, 0, 0]
    assert (tmp_path / "output").read_text() == f"commit={main}\n"
    shutil.copytree(job.folder / ".jitlap/runs", tmp_path / "runs")
    assert play(on_main, asked, workflow(origin, "pull-request"), "post") == [0]
    earlier = {"head_sha": head, "head_branch": "topic", "head_repository": {"full_name": "lab/compiler"}}
    afterwards = actions(tmp_path, github, {"workflow_run": earlier}, "workflow_run")
    assert play(on_main, afterwards, workflow(origin, "forks"), "post") == [0]
    (only,) = github.comments
    assert re.findall(r"^### . ?\S* ?(1 .*)", only["body"], re.M) == ["1 slower", "1 with changed kernels"]
    assert f"the reference main&#64;{main[:12]}" in only["body"]
    assert [one["state"] for one in github.statuses] == ["failure", "success"] * 2


def test_the_action_runs_its_arguments_as_a_shell_would_and_posts_that_run(user, github):
    steps = [one for one in YAML(typ="safe").load(ROOT / "action.yml")["runs"]["steps"] if "ARGS" in one.get("env", ())]
    told = actions(
        user.folder, github, pull_event(), RUNNER_TEMP=str(user.folder), PATH=f"{Path(sys.executable).parent}:/bin"
    )
    for step, given in zip(steps, ["run --command 'echo a b'\n--expect 'a b'", "--name 'on mac'"], strict=True):
        subprocess.run(
            ["bash", "-e", "-c", step["run"]], cwd=user.folder, env=os.environ | told | {"ARGS": given}, check=True
        )
    assert [(one["context"], one["description"]) for one in github.statuses] == [("jitlap/on mac/run", "1 case ok")]
