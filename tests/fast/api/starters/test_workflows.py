"""The workflows of `jitlap init --github`, and the action."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from github import actions, pull_event
from histories import Lab
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[2]
os.environ["PATH"] += f"{os.pathsep}{ROOT / '.venv-servers/conda/bin'}"

pytestmark = pytest.mark.needs("git")

INIT = ("init", "--github", "--requirement", "@ git+https://example.com/jitlap")
BENCH = 'import jax.numpy as np\nprint("took {}.000 ms", np.ones(2){})\n'


def workflow(user, name):
    return YAML(typ="safe").load(user.folder / f".github/workflows/jitlap-{name}.yml")


def play(job, told, definition, name):
    """Runs a job's shell steps as the runner would, and gives the exit status of each that has a name."""
    own, statuses = definition["jobs"][name], {}
    for step in (step for step in own["steps"] if "run" in step):
        given = definition.get("env", {}) | own.get("env", {}) | step.get("env", {})
        variables = {key: re.sub(r"\$\{\{.*\}\}", "", value) for key, value in given.items()}
        variables |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"} | told
        variables |= {"RUNNER_TEMP": str(job.folder.parent), "GITHUB_OUTPUT": str(job.folder.parent / "output")}
        done = subprocess.run(["bash", "-e", "-c", step["run"]], cwd=job.folder, env=os.environ | variables)
        statuses[step.get("name")] = done.returncode
    return list(statuses.values())


@pytest.mark.needs("actionlint")
@pytest.mark.needs("shellcheck")
@pytest.mark.parametrize(
    "flags", [(), ("it's a suite.yaml", "--runner", "self-hosted,gpu", "--no-replay", "--pages", "--tag", "[it's]")]
)
def test_the_workflows_pass_actionlint(user, flags):
    user.commit("start")
    assert user.jitlap(*INIT, *flags).status == 0
    linted = subprocess.run(["actionlint"], cwd=user.folder, capture_output=True, text=True)
    assert (linted.returncode, linted.stdout) == (0, "")


def test_forks_stay_off_our_runners_and_away_from_tokens_that_write(user):
    user.jitlap(*INIT, "--runner", "self-hosted,gpu")
    asked, forks = workflow(user, "pull-request"), workflow(user, "forks")
    assert re.search(
        r"!= github.repository && '\[\"ubuntu-latest\"\]' \|\| .*self-hosted", asked["jobs"]["measure"]["runs-on"]
    )
    assert asked["permissions"] == {"contents": "read"} and "permissions" not in asked["jobs"]["measure"]
    assert asked["concurrency"]["cancel-in-progress"] and forks["jobs"]["post"]["runs-on"] == "ubuntu-latest"
    assert not any({"ref", "repository"} & set(step.get("with", ())) for step in forks["jobs"]["post"]["steps"])


def test_nothing_is_published_unasked_and_only_jitlaps_own_steps_see_the_database(user):
    user.jitlap(*INIT)
    assert "pages" not in (user.folder / ".github/workflows/jitlap-dashboard.yml").read_text()
    for job in (*workflow(user, "main")["jobs"].values(), *workflow(user, "dashboard")["jobs"].values()):
        assert "JITLAP_DB" not in job["env"]
        assert all(("JITLAP_DB" in step.get("env", ())) == ("run" in step) for step in job["steps"])
    user.jitlap(*INIT, "--pages", "--force")
    assert workflow(user, "dashboard")["jobs"]["publish"]["permissions"]["pages"] == "write"


@pytest.mark.parametrize("name", ["main", "dashboard"])
def test_a_history_that_was_not_restored_never_hides_the_real_one(user, name):
    user.jitlap(*INIT)
    (job,) = workflow(user, name)["jobs"].values()
    caches = [step for step in job["steps"] if "cache" in step.get("uses", "")]
    _, restore, save = (step["with"] for step in caches if step["with"]["path"] == ".jitlap/history.db")
    assert restore["restore-keys"].split() == ["jitlap-history-", "jitlap-first-history-"]
    assert save["key"].startswith("jitlap-${{ steps.history.outputs.cache-matched-key != '' && 'history' || 'first-")
    assert "steps.cached" in restore["fail-on-cache-miss"]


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


def test_an_edited_workflow_and_an_existing_suite_are_kept(user):
    suite = user.write("suite.yaml", "matrix: {workload: probe, backend: [iree, eager]}\n")
    user.jitlap(*INIT)
    edited = user.folder / ".github/workflows/jitlap-main.yml"
    assert "extras: 'eager,iree'" in edited.read_text() and "probe" in suite.read_text()
    edited.write_text("mine")
    assert (user.jitlap(*INIT).status, edited.read_text()) == (2, "mine")


def test_their_steps_take_a_slowdown_from_main_to_the_comment_and_the_dashboard(origin, github, tmp_path):
    line = "{name: bench, command: '{python} bench.py', metric.latency: 'took {} ms', expect: took}"
    main = origin.commit("use jax", {"suite.yaml": f"cases: [{line}]\n", "bench.py": BENCH.format(10, " + 1")})
    origin.jitlap(*INIT)
    pushed = actions(tmp_path, None, {}, "push", GITHUB_SHA=main, GITHUB_REF_NAME="main")
    on_main = origin.check_out(main, "main", depth=99)
    assert play(on_main, pushed, workflow(origin, "main"), "measure") == [0, 0, 0]
    assert play(on_main, pushed, workflow(origin, "dashboard"), "compare") == [0, 0]
    assert "Nothing is broken" in (tmp_path / "site/index.html").read_text()

    origin.git("checkout", "-q", "-b", "slow")
    head = github.pull["head"]["sha"] = origin.commit("slower", {"bench.py": BENCH.format(20, " * 3")})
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
