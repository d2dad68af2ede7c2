"""Compile time, warm starts, exact metrics and their bounds, and `--explain`'s accounts."""

import shlex

import pytest
import tiny
from tiny import DENSE

SLOW = ("--set", "opt.compiles=0.3")


def full(user, *arguments):
    return user.jitlap("run", *DENSE, "--budget", "50ms", *arguments)


def values(result):
    return {name: metric["value"] for name, metric in result["metrics"].items()}


@pytest.mark.parametrize("rivals", [(), ("--set", "opt.rival=1,2")])
def test_a_run_has_phases_a_warm_start_and_counts(user, rivals):
    for result in full(user, *SLOW, *rivals, "--processes", "2").results:
        metrics, phases = values(result), {own["name"]: own["seconds"] for own in result["compile_phases"]}
        assert min(result["metrics"]["compile_time"]["samples"])[0] > 0.3
        assert sum(phases.values()) == pytest.approx(metrics["compile_time"]) and "optimising" in phases
        assert metrics["warm_start"] > 0 and metrics["kernel_count"] >= 2 and metrics["code_size"] > 0
        assert sum(own["bytes"] for own in result["memory_phases"]) == pytest.approx(metrics["peak_memory"])


def test_a_stale_cache_is_wrong(user):
    result = full(user, *SLOW, "--set", "opt.fault=stale").result()
    assert (result["status"], result["blame"]) == ("wrong", "compiler")
    assert "with the compiler's caches warm" in result["reason"]


def test_a_bound_holds_any_metric_of_a_model(user):
    count = int(values(full(user).ok())["kernel_count"])
    assert user.run(*DENSE, "--set", f"max.kernel_count={count}", "--set", "min.peak_memory=1MB").status == 0
    done = user.run(*DENSE, "--set", f"max.kernel_count={count - 1}")
    assert (done.status, done.result()["status"]) == (1, "failed")
    assert f"kernel_count is {count}, expected at most {count - 1}" in done.result()["reason"]
    assert "has no graph_breaks" in user.run(*DENSE, "--set", "max.graph_breaks=0").result()["reason"]
    assert "Did you mean 'kernel_count'" in user.run(*DENSE, "--set", "max.kernels_count=1").err


def test_a_large_gap_in_compile_time_gets_a_verdict_and_an_account(user):
    sides = ("--base", "opt.compiles=0.02", "--head", "opt.compiles=0.3")
    done = user.jitlap("ab", *DENSE, *sides, "--margin", "50%", "--budget", "2s", "--explain", "--markdown", "out.md")
    assert (done.status, done.comparison("compile_time")["verdict"]) == (1, "slower")
    assert "of that is in optimising" in done.out and "the cause is in the runtime" not in done.out
    assert "compile_time rose by" in (user.folder / "out.md").read_text()


def test_time_outside_kernels_is_explained_by_the_hosts_functions(user):
    sides = ("--base", "opt.pause=0.002", "--head", "opt.pause=0.001", "--head", "opt.stalls=0.008")
    done = user.jitlap("ab", *DENSE, *sides, "--explain", "--html", "out.html")
    (account,) = (own for own in done.sides["accounts"] if own["metric"] == "latency")
    before, after = (sum(part[side] for part in account["parts"]) for side in ("base", "head"))
    assert after / before == pytest.approx(done.comparison()["ratio"])
    assert account["host"][0]["name"] == "numpy_backend.bookkeeping"
    assert "of that is outside kernels" in done.out
    assert "numpy_backend.bookkeeping" in (user.folder / "out.html").read_text()


def test_one_more_kernel_is_a_change_at_once(lab):
    lab.series([200] * 3 + [201], metric="kernel_count", noise=0)
    (change,) = lab.changes().changes
    assert (change.verdict, change.state, round(change.after)) == ("slower", "open", 201)


@pytest.mark.needs("git")
@pytest.mark.parametrize(
    ("metric", "before", "after", "status"),
    [
        ("compile_time", {"compiles": 0.01}, {"compiles": 0.25}, 1),
        ("code_size", {"banner": "x" * 900}, {}, 0),
    ],
)
def test_the_command_that_changes_prints_finds_that_very_change(user, metric, before, after, status):
    states, commits = [before] * 4 + [after] * 5, []
    for index, state in enumerate(states):
        commits.append(user.commit(f"commit {index}", tiny.compiler(**state)))
        if index != 4:
            full(user, "--set", "git=.")
    change = max(user.jitlap("changes", "--metric", metric).json["changes"], key=lambda own: abs(own["ratio"] - 1))
    done = user.jitlap(*shlex.split(change["command"])[1:])
    assert (done.status, done.json["culprit"]) == (status, commits[4])
