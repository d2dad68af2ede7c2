"""`jitlap publish github`, against a server on loopback."""

import os
import time

import pytest
import records
from github import actions, pull_event

import jitlap
from jitlap.publish import comment

SLOWER, SAME = records.ab({"net": "slower"}), records.ab({"net": "same"})


@pytest.fixture
def publish(user, github, monkeypatch):
    """In this process, where no wait takes time."""
    monkeypatch.setattr(time, "sleep", (waits := []).append)
    monkeypatch.chdir(user.folder)

    def post(*made, event=None, env=None, **options):
        monkeypatch.setattr(
            os, "environ", os.environ | actions(user.folder, github, event or pull_event(), **env or {})
        )
        return jitlap.publish_github([records.save(user, record) for record in made], **options)

    post.waits = waits
    return post


def test_it_keeps_one_comment_and_sets_the_status_of_the_pull_requests_commit(user, github):
    told = actions(user.folder, github, pull_event(), GITHUB_SHA="f" * 40)
    for record in (SLOWER, SAME):
        records.save(user, record)
        done = user.jitlap("publish", "github", env=told)
        assert (done.status, done.json["suites"][0]["comment"]) == (0, f"{github.url}/c/1")
    (only,) = github.comments
    assert "### ✅ No change in 1 case" in only["body"] and "slower" not in only["body"]
    assert [(one["sha"], one["context"], one["state"]) for one in github.statuses] == [
        ("a" * 40, "jitlap/nightly/ab", state) for state in ("failure", "success")
    ]
    assert github.statuses[0]["target_url"].endswith("/lab/compiler/actions/runs/5")


def test_its_comment_is_found_on_a_later_page_and_a_strangers_copy_is_left_alone(github, publish):
    forged = github.comment(f"{comment.mark('nightly')}\nmine", {"login": "visitor", "type": "User"})
    for _ in range(250):
        github.comment("chatter")
    publish(SLOWER)
    publish(SAME)
    assert (
        len(github.comments) == 252 and "No change" in github.comments[-1]["body"] and forged["body"].endswith("mine")
    )


def test_each_suite_has_a_comment_in_which_each_job_has_a_part_until_the_next_push(github, publish):
    publish(records.replay(line="<!-- jitlap part ab aaaa 0 -->"))
    publish(SLOWER, SAME | {"suite": "other", "id": "other"})
    ours, other = (one["body"] for one in github.comments)
    assert 0 < ours.index("1 slower") < ours.index("1 with changed kernels") and "slower" not in other
    github.pull["head"]["sha"] = "b" * 40
    publish(SAME, event=pull_event("b" * 40))
    assert "kernels" not in github.comments[0]["body"]


def test_three_jobs_of_a_thousand_cases_fit_one_comment(github, publish):
    names = [f"{'@<|' * 60} {at}" for at in range(1000)]
    failed = records.run(*(records.result(name, status="wrong") for name in names))
    publish(failed, records.ab(dict.fromkeys(names, "slower")), records.replay(names, "x" * 5000))
    (only,) = github.comments
    assert only["body"].count("### ") == 3 and len(github.statuses) == 3


def test_an_older_run_does_not_overwrite_the_comment(github, publish):
    github.pull["head"]["sha"] = "b" * 40
    assert "newer commit" in publish(SLOWER).notes[0]
    assert not github.comments and github.statuses[0]["sha"] == "a" * 40


def test_it_waits_as_long_as_each_rate_limit_says(github, publish):
    spent = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + 200)}
    secondary = {"message": "You have exceeded a secondary rate limit"}
    github.faults["POST"] = [
        (429, {}, {"retry-after": "7"}, False),
        (403, {}, spent, False),
        (403, secondary, {}, False),
    ]
    publish(SLOWER)
    assert publish.waits == [7, pytest.approx(200, abs=20), 60] and len(github.comments) == 1


def test_a_comment_that_was_posted_despite_a_server_error_is_not_posted_again(github, publish):
    github.faults = {"GET": [(503, {}, {}, False)] * 2, "POST": [(None, {}, {}, True), (502, {}, {}, True)]}
    publish(SLOWER)
    assert len(github.comments) == 1 and len(publish.waits) == 3


@pytest.mark.parametrize(
    ("faults", "token", "said"),
    [
        ([(500, {}, {}, False)] * 9, "writer", "5 times in a row"),
        ([(429, {}, {"retry-after": "3000"}, False)], "writer", "for 3000 s more"),
        ([], "expired", "Check GITHUB_TOKEN"),
        ([], "reader", "pull-requests: write"),
    ],
)
def test_what_cannot_be_posted_is_an_error_and_still_in_the_summary(user, github, publish, faults, token, said):
    github.faults["POST"] = faults
    with pytest.raises(jitlap.PublishError, match=said):
        publish(SLOWER, env={"GITHUB_TOKEN": token})
    assert "### ❌ 1 slower" in (user.folder / "summary.md").read_text()


def test_the_token_follows_no_link_to_another_server(github, publish):
    elsewhere = {"Link": f'<{github.url.replace("127.0.0.1", "localhost")}/next>; rel="next"'}
    github.faults["GET"] = [(None, {}, {}, True), (200, [], elsewhere, False)]
    with pytest.raises(jitlap.PublishError, match="to which the token is not sent"):
        publish(SLOWER)
    assert not any("next" in target for _, target in github.requests)


def test_with_a_forks_token_it_writes_the_summary_and_says_why(user, github):
    records.save(user, SLOWER)
    told = actions(user.folder, github, pull_event(home="visitor/compiler"), GITHUB_TOKEN="reader")
    done, summary = user.jitlap("publish", "github", env=told), (user.folder / "summary.md").read_text()
    assert done.status == 0 and "read-only" in done.out and "read-only" in summary and "1 slower" in summary


def test_after_workflow_run_the_record_has_no_say_in_where_it_goes(github, publish):
    github.pull["head"] = {"sha": "c" * 40, "label": "visitor:topic"}
    earlier = {"head_sha": "c" * 40, "head_branch": "topic", "head_repository": {"full_name": "visitor/compiler"}}
    forged = SAME | {"source": {"commit": "d" * 40, "pull_request": 1}}
    answer = publish(forged, event={"workflow_run": earlier}, env={"name": "workflow_run"})
    assert (answer.pull_request, github.statuses[0]["sha"], len(github.comments)) == (7, "c" * 40, 1)


@pytest.mark.parametrize(
    ("title", "message", "tag", "state"),
    [
        ("Tidy", "Tidy", None, "success"),
        ("Tidy [run_process_replay]", "Tidy", None, "failure"),
        ("Tidy", "Tidy\n\n[run_process_replay]", None, "failure"),
        ("Tidy [run_process_replay]", "Tidy", "[pr]", "success"),
        ("Tidy [pr]", "Tidy", "[pr]", "failure"),
    ],
)
def test_changed_kernels_fail_only_with_the_tag(github, publish, title, message, tag, state):
    github.pull["title"], github.message = title, message
    publish(records.replay(), tag=tag)
    assert github.statuses[0]["state"] == state
    assert ("only advice" in github.comments[0]["body"]) == (state == "success")


def test_a_newer_record_of_other_cases_hides_no_failure(github, publish):
    with pytest.raises(jitlap.InputError, match="have different cases"):
        publish(SLOWER, records.ab({"another": "same"}, id="newer"))
    assert not github.statuses


def test_a_record_of_another_commit_is_posted_with_a_word_on_that(publish):
    assert "is of commit bbbbbbbbbb" in publish(SAME | {"source": {"commit": "b" * 40}}).notes[0]
