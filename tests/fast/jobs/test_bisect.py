"""Bisecting histories whose script prints a known figure."""

import pytest
from bisecting import CASE, bisect, history

import jitlap

pytestmark = pytest.mark.needs("git")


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


@pytest.mark.parametrize(("states", "status"), [((100, 150, 100), 0), (("x", 100, 150), 3), ((100, 150, "x"), 3)])
def test_it_searches_only_between_ends_that_differ(user, states, status):
    done = bisect(user, history(user, *states))
    assert (done.status, done.json["culprit"], len(done.json["steps"])) == (status, None, 1)


def test_ends_in_the_wrong_order_are_refused(user):
    commits = history(user, 100, 150)
    done = user.jitlap("bisect", *CASE, "--good", commits[1], "--bad", commits[0])
    assert done.status == 2
    assert "Give the older one as --good" in done.err


def test_the_python_function_names_the_culprit(user, monkeypatch):
    monkeypatch.chdir(user.folder)
    commits = history(user, 100, "crash")
    record = jitlap.bisect(user.write("s.yaml", "cases: [{command: sh bench.sh}]"), good=commits[0])
    assert (record.exit_status(), record.culprit) == (1, commits[1])
