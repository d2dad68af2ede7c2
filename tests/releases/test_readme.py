"""Two teams follow the README, and type its commands as they stand."""

import shlex
from datetime import UTC, datetime, timedelta

import github as fake
import planted
import pytest
import servers
from backends import TINYGRAD
from manual import README, blocks, save_files
from users import User

BUILDING, KEEPING = (
    [shlex.split(line, comments=True)[1:] for line in text.splitlines()]
    for kind, text in blocks(README)
    if kind == "sh"
)


@pytest.mark.needs("git")
@pytest.mark.parametrize("backend", [TINYGRAD])
def test_a_compiler_developer_gets_from_the_alert_to_the_kernel_and_the_comment(user, backend):
    run, changes, bisect, ab, init = BUILDING
    planted.copy_tinygrad(save_files(user).folder)
    user.commit("start", {".gitignore": "__pycache__\n"})
    user.git("add", "tinygrad")
    user.commit("add the compiler")
    for at in range(12):
        if at == 7:
            planted.plant(user.folder)
            user.git("add", "tinygrad")
        commit = user.commit(f"change {at}")
        assert user.jitlap(*run, "--budget", "200ms").status == 0
    forgot = user.jitlap(*run[:2])
    assert forgot.status == 3 and "--set git=." in forgot.result()["reason"]
    guilty = user.git("rev-parse", "HEAD~4")
    user.git("tag", "v1", "HEAD~5")
    alerts = user.jitlap(*changes)
    (alert,) = (row for row in alerts.json["changes"] if (row["metric"], row["commit"]) == ("latency", guilty))
    assert (alerts.status, alert["state"]) == (1, "open")
    assert user.jitlap("list", *shlex.split(alert["command"])[2:-4]).json["cases"]
    # Each commit that it tests takes a dozen workers, so the range is short.
    assert user.jitlap(*bisect, "--bad", "HEAD~3").json["culprit"] == guilty
    kernel = user.jitlap(*ab).sides["kernels"]["changed"][0]["head"]
    assert "384" in kernel
    with fake.serving() as github:
        github.pull["head"]["sha"] = commit
        user.jitlap("publish", "github", env=fake.actions(user.folder, github, fake.pull_event(commit)))
    assert "1 slower" in github.comments[0]["body"] and kernel in github.comments[0]["body"]
    assert user.jitlap(*init, "--requirement", "@ git+https://example.com/jitlap").status == 0


def test_a_team_with_scripts_and_a_year_of_results_gets_a_shared_dashboard(user, tmp_path_factory):
    days = [datetime.now(UTC) - timedelta(365 - day) for day in range(365)]
    rows = (
        f"{day:040x},{time.isoformat()},matmul,latency,{10 + 3 * (day > 300) + day % 3 / 50},ms"
        for day, time in enumerate(days)
    )
    save_files(user).write("old-results.csv", "\n".join(["commit,time,case,metric,value,unit", *rows]))
    assert [user.jitlap(*command).status for command in KEEPING] == [0, 0, 0]
    assert "1 open slowdown" in (user.folder / "site/index.html").read_text()
    (change,) = user.jitlap("changes").json["changes"]
    user.jitlap("changes", "--accept", change["event"], "--note", "known")
    with servers.Postgresql() as server:
        shared, colleague = {"JITLAP_DB": server.new()[0]}, User(tmp_path_factory.mktemp("colleague"))
        assert len(user.jitlap("sync", env=shared).json["stored"]) == 366
        assert colleague.jitlap("report", "-o", "site", env=shared).json["runs"] == 366
        assert [row["note"] for row in colleague.jitlap("changes", env=shared).json["changes"]] == ["known"]
