"""Bisections of many steps."""

import shlex

import pytest
from bisecting import bisect, history

import jitlap

pytestmark = pytest.mark.needs("git")


def test_it_names_a_range_when_the_culprit_hides_among_commits_that_do_not_build(user):
    commits = history(user, 100, 100, "x", "x", 150, 150)
    done = bisect(user, commits)
    assert (done.status, done.json["culprit"], done.json["suspects"]) == (1, None, commits[2:5])


def test_it_does_not_blame_another_failure_that_was_mended(user):
    commits = history(user, 100, 100, "typo", "typo", "typo", 100, 100, "crash")
    assert bisect(user, commits).json["culprit"] == commits[-1]


@pytest.mark.parametrize("states", [range(100, 112), range(100, 133, 3), (100, "flaky")])
def test_it_blames_nobody_for_a_creep_or_for_a_failure_that_goes_away(user, states):
    done = bisect(user, history(user, *states))
    assert (done.status, done.json["culprit"], done.json["suspects"]) == (1, None, [])
    assert "did not confirm" in done.json["reason"]


def test_it_follows_a_change_into_a_merged_branch(user):
    commits = history(user, 100)
    user.git("checkout", "-q", "-b", "feature")
    feature = history(user, 100, 150, 150)
    user.git("checkout", "-q", "main")
    user.commit("elsewhere", {"other": ""})
    user.git("merge", "-q", "--no-edit", "feature")
    assert bisect(user, commits).json["culprit"] == feature[1]


def test_real_runs_give_a_bisect_command_that_finds_the_commit(user, monkeypatch):
    monkeypatch.chdir(user.folder)
    suite = "cases:\n  - {name: job, command: 'cat time; : {size}', metric.latency: 'took {} ms', param.size: [1, 2]}\n"
    commits = [user.commit(str(n), {"time": f"took {10 + 5 * (n >= 5)}.000 ms", "s.yaml": suite}) for n in range(12)]
    jitlap.run("s.yaml", settings={"git": commits[:4] + commits[6:]}, keywords="size=2")
    (change,) = jitlap.changes().changes
    assert (change.case, change.good, change.bad, change.edited) == ("job[size=2]", commits[3], commits[6], False)
    assert user.jitlap(*shlex.split(change.command)[1:]).json["culprit"] == commits[5]


def test_it_steps_over_broken_builds_and_small_changes_and_confirms_the_culprit(user):
    commits = history(user, 100, 100, 104, "x", "x", 104, 150, 150, "x", 150)
    done = bisect(user, commits)
    assert (done.status, done.json["culprit"]) == (1, commits[6])
    first, *steps, last = done.json["steps"]
    assert (first["commit"], first["against"]) == (commits[-1], commits[0])
    assert (last["commit"], last["against"], last["comparison"]["verdict"]) == (commits[6], commits[5], "slower")
    assert "skipped" in [step["outcome"] for step in steps]
    assert f"The culprit is {commits[6]} commit 6" in done.out
    assert user.jitlap("show").out == done.out


@pytest.mark.parametrize("fault", ["wrong", "crash"])
def test_it_finds_the_commit_that_broke_a_case(user, fault):
    commits = history(user, 100, 300, 100, fault, fault, fault)
    done = bisect(user, commits)
    assert (done.status, done.json["culprit"]) == (1, commits[3])
