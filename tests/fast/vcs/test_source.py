"""The commit, the branch and the merge base, in checkouts as CI services make them."""

import pytest
import tiny
from github import actions, pull_event

pytestmark = pytest.mark.needs("git")


def in_pull_request(job, origin, **event):
    return actions(
        job.folder, None, pull_event(origin.head, **event), GITHUB_SHA=origin.merge, GITHUB_REF_NAME="7/merge"
    )


@pytest.mark.parametrize("base", [(), ("--base", "git=main"), ("--base", "git=origin/main")])
def test_in_a_shallow_merge_the_base_is_its_first_parent(origin, base):
    job = origin.check_out(origin.merge)
    origin.commit("main moves on again", {"bench.sh": "echo took 99.000 ms\n"})
    done = job.jitlap("ab", "suite.yaml", *base, env=in_pull_request(job, origin))
    told = {"commit": origin.head, "branch": "topic", "pull_request": 7, "merge": origin.merge, "dirty": False}
    assert done.json["source"] == told | {"merge_base": origin.main}
    assert (done.sides["base"]["build"]["commit"], done.comparison()["ratio"]) == (origin.main, pytest.approx(2))
    assert f"--base git={origin.main[:12]}" in done.json["reproduce"]


def test_at_the_pull_requests_own_commit_the_past_is_fetched_up_to_the_fork(origin):
    job = origin.check_out(origin.head)
    source = job.run("suite.yaml", env=in_pull_request(job, origin, branch="main")).json["source"]
    assert [source.get(key) for key in ("commit", "branch", "merge", "merge_base")] == [
        origin.head,
        "pull/main",
        None,
        origin.branch_point,
    ]


@pytest.mark.parametrize("is_merged", [False, True])
def test_gitlab_is_understood(origin, is_merged):
    job = origin.check_out(checked_out := origin.merge if is_merged else origin.head)
    asked = {
        "IID": "7",
        "SOURCE_BRANCH_NAME": "topic",
        "TARGET_BRANCH_NAME": "main",
        "DIFF_BASE_SHA": origin.branch_point,
    }
    asked |= {"SOURCE_BRANCH_SHA": origin.head * is_merged, "TARGET_BRANCH_SHA": origin.main * is_merged}
    told = {"GITLAB_CI": "true", "CI_COMMIT_SHA": checked_out} | {f"CI_MERGE_REQUEST_{k}": v for k, v in asked.items()}
    source = job.run("suite.yaml", env=told).json["source"]
    assert (source["commit"], source["branch"], source["pull_request"]) == (origin.head, "topic", 7)
    assert source["merge_base"] == (origin.main if is_merged else origin.branch_point)


@pytest.mark.parametrize(
    ("name", "kind", "branch"),
    [("push", "branch", "main"), ("push", "tag", None), ("pull_request_target", "branch", "main")],
)
def test_a_checkout_of_main_is_never_taken_for_a_pull_request_nor_a_tag_for_a_branch(origin, name, kind, branch):
    job, event = origin.check_out(origin.main), pull_event(origin.head) if name != "push" else {}
    told = actions(job.folder, None, event, name, GITHUB_SHA=origin.main, GITHUB_REF_NAME="main", GITHUB_REF_TYPE=kind)
    source = job.run("suite.yaml", env=told).json["source"]
    assert (source["commit"], source["branch"], source.get("pull_request")) == (origin.main, branch, None)


def test_compare_finds_the_merge_base_in_the_history(origin):
    db = ("--db", origin.folder / "history.db")
    origin.run("suite.yaml", *db)
    origin.commit("main moves on again")
    origin.run("suite.yaml", *db)
    job = origin.check_out(origin.merge)
    job.run("suite.yaml", *db, env=in_pull_request(job, origin))
    answer = job.jitlap("compare", *db, env=in_pull_request(job, origin)).json
    assert (answer["base"]["commit"], answer["head"]["commit"]) == (origin.main, origin.head)


def test_outside_ci_merge_base_is_where_the_branch_left_main(origin):
    origin.git("checkout", "-q", "topic")
    assert origin.run("suite.yaml", "--set", "git=merge-base").ok()["build"]["commit"] == origin.branch_point


@pytest.mark.parametrize(
    ("flags", "title", "status"),
    [((), "", 1), (("--tag",), "", 0), (("--tag",), "[run_process_replay] x", 1), (("--tag", "[pure]"), "", 1)],
)
def test_with_a_tag_changed_kernels_fail_only_if_the_message_or_the_title_has_it(origin, flags, title, status):
    job = origin.check_out(origin.merge)
    sides = (*tiny.DENSE, "--base", "opt.tile=0", "--head", "opt.tile=4")
    done = job.jitlap("replay", *sides, *flags, env=in_pull_request(job, origin, title=title))
    assert (done.case["verdict"], done.status) == ("changed", status)
    assert ("::error" if status else "::warning") in done.out
