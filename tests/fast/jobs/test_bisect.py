"""Bisecting histories whose script prints a known figure."""

import pytest

pytestmark = pytest.mark.needs("git")

CASE = ("--command", "sh bench.sh", "--metric", "latency=took {} ms", "--expect", "right", "--build", "test -s builds")


def history(user, *states):
    """A state is a latency, a way to fail, or `x` for a commit that does not build."""
    scripts = {"wrong": "echo took 100.00 ms", "crash": "exit 1", "typo": "exit 2"}
    scripts["flaky"] = f"echo >> {user.folder}/runs; echo right, took 1.00 ms; test $(wc -l < {user.folder}/runs) -gt 3"
    return [
        user.commit(
            f"commit {index}",
            {
                "bench.sh": scripts.get(state, f"echo right, took {state}.00 ms"),
                "builds": "" if state == "x" else "yes",
            },
        )
        for index, state in enumerate(states)
    ]


def bisect(user, commits):
    return user.jitlap("bisect", *CASE, "--good", commits[0])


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


@pytest.mark.parametrize(("states", "status"), [((100, 150, 100), 0), (("x", 100, 150), 3), ((100, 150, "x"), 3)])
def test_it_searches_only_between_ends_that_differ(user, states, status):
    done = bisect(user, history(user, *states))
    assert (done.status, done.json["culprit"], len(done.json["steps"])) == (status, None, 1)


def test_it_follows_a_change_into_a_merged_branch(user):
    commits = history(user, 100)
    user.git("checkout", "-q", "-b", "feature")
    feature = history(user, 100, 150, 150)
    user.git("checkout", "-q", "main")
    user.commit("elsewhere", {"other": ""})
    user.git("merge", "-q", "--no-edit", "feature")
    assert bisect(user, commits).json["culprit"] == feature[1]


def test_ends_in_the_wrong_order_are_refused(user):
    commits = history(user, 100, 150)
    done = user.jitlap("bisect", *CASE, "--good", commits[1], "--bad", commits[0])
    assert done.status == 2
    assert "Give the older one as --good" in done.err
