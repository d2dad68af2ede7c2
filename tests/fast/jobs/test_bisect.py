"""Bisecting histories whose script prints a known figure."""

import pytest
from bisecting import CASE, bisect, history

import jitlap

pytestmark = pytest.mark.needs("git")


def test_it_confirms_the_commit_that_made_a_case_slower(user):
    commits = history(user, 100, "x", 100, 150)
    done = bisect(user, commits)
    assert (done.status, done.json["culprit"]) == (1, commits[3])
    assert (done.json["steps"][-1]["against"], done.json["steps"][-1]["comparison"]["verdict"]) == (
        commits[2],
        "slower",
    )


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
