"""What the workflows of `jitlap init --github` say."""

import re

import pytest
from workflows import INIT, workflow

pytestmark = pytest.mark.needs("git")


def test_forks_stay_off_our_runners_and_away_from_tokens_that_write(user):
    user.jitlap(*INIT, "--runner", "self-hosted,gpu")
    asked, forks = workflow(user, "pull-request"), workflow(user, "forks")
    assert re.search(
        r"!= github.repository && '\[\"ubuntu-latest\"\]' \|\| .*self-hosted", asked["jobs"]["measure"]["runs-on"]
    )
    assert asked["permissions"] == {"contents": "read"} and "permissions" not in asked["jobs"]["measure"]
    assert asked["concurrency"]["cancel-in-progress"] and forks["jobs"]["post"]["runs-on"] == "ubuntu-latest"
    assert not any({"ref", "repository"} & set(step.get("with", ())) for step in forks["jobs"]["post"]["steps"])


def test_nothing_is_published_unasked(user):
    user.jitlap(*INIT)
    assert "pages" not in (user.folder / ".github/workflows/jitlap-dashboard.yml").read_text()
    user.jitlap(*INIT, "--pages", "--force")
    assert workflow(user, "dashboard")["jobs"]["publish"]["permissions"]["pages"] == "write"


def test_only_jitlaps_own_steps_see_the_database(user):
    user.jitlap(*INIT)
    for job in (*workflow(user, "main")["jobs"].values(), *workflow(user, "dashboard")["jobs"].values()):
        assert "JITLAP_DB" not in job["env"]
        assert all(("JITLAP_DB" in step.get("env", ())) == ("run" in step) for step in job["steps"])


@pytest.mark.parametrize("name", ["main", "dashboard"])
def test_a_history_that_was_not_restored_never_hides_the_real_one(user, name):
    user.jitlap(*INIT)
    (job,) = workflow(user, name)["jobs"].values()
    caches = [step for step in job["steps"] if "cache" in step.get("uses", "")]
    _, restore, save = (step["with"] for step in caches if step["with"]["path"] == ".jitlap/history.db")
    assert restore["restore-keys"].split() == ["jitlap-history-", "jitlap-first-history-"]
    assert save["key"].startswith("jitlap-${{ steps.history.outputs.cache-matched-key != '' && 'history' || 'first-")
    assert "steps.cached" in restore["fail-on-cache-miss"]


def test_an_edited_workflow_and_an_existing_suite_are_kept(user):
    suite = user.write("suite.yaml", "matrix: {workload: probe, backend: [iree, eager]}\n")
    user.jitlap(*INIT)
    edited = user.folder / ".github/workflows/jitlap-main.yml"
    assert "extras: 'eager,iree'" in edited.read_text() and "probe" in suite.read_text()
    edited.write_text("mine")
    assert (user.jitlap(*INIT).status, edited.read_text()) == (2, "mine")
