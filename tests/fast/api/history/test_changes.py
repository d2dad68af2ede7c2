"""`changes` and `history`: what a series is, what an alert says, and what becomes of it."""

import pytest
from histories import commit
from users import User

import jitlap


def told(answer, *fields):
    fields = fields or ("commit", "verdict", "state")
    return [tuple(getattr(change, name) for name in fields) for change in answer.changes]


def test_one_step_is_one_alert_and_spikes_are_none(lab, user):
    values = [1.0] * 20 + [1.1] * 20
    values[5], values[11:14], values[30] = 2, [1.5] * 3, 0.5
    lab.series(values)
    (change,) = lab.changes().changes
    assert (change.commit, change.good, change.bad, change.state) == (commit(20), commit(19), commit(20), "open")
    assert (change.ratio, change.before) == (pytest.approx(1.1, abs=0.005), pytest.approx(1, abs=0.005))
    done = user.jitlap("changes")
    assert (done.status, "1 of 1 series" in done.out, "jitlap bisect" in done.out) == (1, True, True)
    assert lab.changes(margin=0.15).changes == []


def test_a_step_is_suspected_until_it_lasts_and_fixed_once_it_is_undone(lab):
    lab.series([1.0] * 15)
    for place, state in enumerate(["suspected"] * 4 + ["open"] * 2, 15):
        lab.series([1.2], place)
        answer = lab.changes()
        assert told(answer) == [(commit(15), "slower", state)]
        assert (answer.exit_status(), answer.exit_status(strict=True)) == (state == "open", 1)
    lab.series([1.0] * 6, 21)
    answer = lab.changes()
    assert told(answer, "verdict", "state", "fixed_by") == [("faster", "open", None), ("slower", "fixed", commit(21))]
    assert answer.exit_status() == 0


def test_direction_follows_the_metric_and_a_count_may_rise_from_zero(lab):
    lab.series([100] * 10 + [80] * 10, metric="throughput")
    lab.series([0] * 12 + [2] * 8, metric="breaks", noise=0)
    assert told(lab.changes(), "metric", "verdict", "after", "ratio") == [
        ("breaks", "slower", 2, None),
        ("throughput", "slower", pytest.approx(80, rel=0.01), pytest.approx(0.8, rel=0.01)),
    ]
    assert told(lab.changes(metrics="breaks"), "commit") == [(commit(12),)]


def test_steps_at_one_commit_are_one_event_with_what_changed_around_them(lab):
    for place in range(40):
        cases = [lab.case(1 + 0.1 * (place >= 25), f"net{index}") for index in range(11)]
        lab.run(
            place, *cases, lab.case(1 + 0.1 * (place >= 10), "apart"), host=f"pool{place}", os=f"Linux {place // 25}"
        )
    answer = lab.changes()
    assert [(event.commit, event.changes, event.series) for event in answer.events] == [
        (commit(25), 11, 12),
        (commit(10), 1, 12),
    ]
    assert [one.model_dump() for one in answer.changes[0].environment] == [
        {"name": "system", "before": "Linux 0", "after": "Linux 1"}
    ]
    assert lab.changes(keywords="net3").changes == [change for change in answer.changes if "net3" in change.case]


@pytest.mark.parametrize(
    ("settings", "machine", "is_alike"),
    [
        ({"threads": 4}, {}, False),
        ({"param.batch": 8}, {}, False),
        ({"opt.level": 3}, {}, False),
        ({}, {"cpu": "Xeon"}, False),
        ({}, {"gpus": [{"vendor": "NVIDIA", "name": "H100"}]}, False),
        ({}, {"host": "two"}, True),
        ({"device": "cuda:1"}, {}, True),
        ({"timeout": 5}, {}, True),
        ({"pip": "iree==2"}, {}, True),
        ({"python": "/opt/python"}, {}, True),
    ],
)
def test_a_series_mixes_only_like_things(lab, settings, machine, is_alike):
    for place in range(20):
        case = lab.case(1 + (place >= 10), settings={"device": "cuda"} | (settings if place >= 10 else {}))
        lab.run(place, case, **{"gpus": [{"vendor": "NVIDIA", "name": "A100"}]} | (machine if place >= 10 else {}))
    answer = lab.changes()
    assert (answer.series, told(answer, "case")) == ((1, [("net iree cuda",)]) if is_alike else (2, []))
    assert lab.changes(any_hardware=True).series == 1 + (not is_alike and not machine and "threads" not in settings)


def test_a_nightly_build_alerts_at_one_commit_and_is_named(lab):
    for night in range(20):
        build = {"compiler": {"name": "iree", "version": f"3.{night}"}, "build": {"packages": [f"iree==3.{night}"]}}
        lab.run(0, lab.case(1 + 0.2 * (night >= 12), settings={"pip": "iree"}, **build))
    (change,) = lab.changes().changes
    assert (change.commit, change.build) == (commit(0), "iree 3.12")
    assert "--base pip=iree==3.11 --head pip=iree==3.12" in change.command
    assert {row["compiler"] for row in jitlap.rows()} == {f"iree 3.{night}" for night in range(20)}
    jitlap.export("all.csv")
    jitlap.import_files("all.csv", db="copy.db")
    assert told(jitlap.changes(db="copy.db"), "build") == [("iree 3.12",)]


def test_repeats_are_one_point_and_other_branches_and_dirty_trees_stay_out(lab):
    for place in range(12):
        lab.run(place, lab.case())
    for place in range(8):
        lab.run(11, lab.case(1 + 0.5 * (place < 2)))
        lab.run(11, lab.case(3), dirty=True)
        lab.run(100 + place, lab.case(2), branch="topic")
    answer = lab.changes()
    assert (answer.changes, answer.branch, len(answer.notes)) == ([], "main", 2)
    assert told(lab.changes(branch="topic")) == [(commit(100), "slower", "open")]
    (series,) = lab.history("net").series
    assert [len(point.runs) for point in series.points] == [1] * 11 + [9]
    assert series.points[-1].value == pytest.approx(1, abs=0.01)


@pytest.mark.needs("git")
def test_git_orders_commits_however_late_they_were_run_and_leaves_merged_branches_out(lab, user):
    commits = [user.commit(str(place)) for place in range(14)]
    user.git("checkout", "-qb", "topic", commits[2])
    side = [user.commit(f"side {place}") for place in range(6)]
    user.git("checkout", "-q", "main")
    user.git("merge", "-q", "--no-edit", "topic")
    for place in [13, *range(0, 13, 2), *range(1, 13, 2)]:
        lab.run(commits[place][: 9 if place % 3 else None], lab.case(1 + 0.3 * (place >= 7)), branch=None)
    for one in side:
        lab.run(one, lab.case(5), branch=None)
    assert told(lab.changes(), "good", "commit") == [(commits[6], commits[7])]
    assert [point.commit for point in lab.history("net").series[0].points] == commits


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ([1, 1, "wrong"], [(2, "open")]),
        ([1, 1, "timeout"], [(2, "suspected")]),
        ([1, "failed", "timeout", "failed"], [(1, "open")]),
        ([1, "failed", 1, "unavailable", "unavailable"], []),
        ([1, "wrong", 1, "unsupported", "unsupported"], [(3, "open"), (1, "fixed")]),
        (["failed", "failed", 1], []),
        ([1, "failed", "failed", "wrong"], [(3, "open"), (1, "open")]),
    ],
)
def test_turning_wrong_or_failed_is_a_change(lab, statuses, expected):
    lab.series(statuses)
    answer = lab.changes()
    assert told(answer) == [(commit(place), "broken", state) for place, state in expected]
    assert all(change.reason == f"it was {change.status}" for change in answer.changes)


def test_nights_that_fail_before_the_compiler_is_known_are_points_of_their_own(lab):
    for night, value in enumerate([1, 1, "failed", "failed", 1, "failed", "failed"]):
        lab.run(0, lab.case(value, **{"compiler": {"name": "iree", "version": str(night)}} if value == 1 else {}))
    answer = lab.changes()
    assert told(answer, "run", "state") == [("run5", "open"), ("run2", "fixed")]
    lab.changes(accept=answer.changes[0].id, note="known")
    assert told(lab.changes(), "state", "note") == [("accepted", "known"), ("fixed", None)]


@pytest.mark.needs("git")
def test_a_pull_requests_detached_runs_are_not_mains(user):
    user.commit("first")
    user.run("--command", "test ! -e broken")
    user.git("checkout", "-q", "--detach")
    user.commit("second", {"broken": ""})
    pulls = [{"GITHUB_HEAD_REF": "main", "GITHUB_BASE_REF": "main"}, {}, {}]
    runs = [user.run("--command", "test ! -e broken", env=env).json for env in pulls]
    assert [run["source"]["branch"] for run in runs] == ["pull/main", None, None]
    user.git("clone", "-q", "--no-local", "--single-branch", "-b", "main", ".", "clone")
    assert User(user.folder / "clone").jitlap("changes", "--db", "../.jitlap/history.db").json["changes"] == []


def test_an_acceptance_does_not_cover_a_larger_step_right_after_it(lab):
    lab.series([1.0] * 15 + [1.1])
    lab.changes(accept=lab.changes().changes[0].id, note="expected")
    lab.series([1.5] * 8, 16)
    (change,) = lab.changes().changes
    assert (change.state, "has grown" in change.reason) == ("open", True)


def test_an_edited_workload_is_marked_on_its_series(user):
    model = "def build():\n    return 'zoo-mlp-fp32'  # {}\n"
    for place, layer in enumerate(["ReLU", "ReLU", "Tanh"]):
        user.write(f"{place}/net.py", model.format(layer))
        user.write(f"{place}/job.sh", f"echo {layer}")
        user.write(
            f"{place}/s.yaml",
            "cases: [{workload: net.py:build, backend: numpy, opt.pause: 0.001}, {command: sh job.sh}]",
        )
        assert user.run(f"{place}/s.yaml").status == 0
    done = user.jitlap("history", "net", "job")
    assert [[point["edited"] for point in one["points"]] for one in done.json["series"]] == [[False, False, True]] * 2
    assert done.out.count("the workload was edited") == 2


def test_history_lists_runs_and_shows_failures_in_a_series(lab, user):
    lab.series([1, "wrong", 2], name="[bold]a\x1b[31m")
    assert [run.statuses for run in lab.history(last=2).runs] == [{"wrong": 1}, {"ok": 1}]
    assert "run2" in user.jitlap("history").out
    shown = user.jitlap("history", "bold").out
    assert ("[bold]a" in shown, "\x1b" in shown, "it was wrong" in shown) == (True, False, True)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["changes", "--branch", "mian"], "Did you mean 'main'"),
        (["changes", "-k", "nothing"], "no series is left"),
        (["changes", "--accept", "abcdef12", "--note", "x"], "is not the id"),
        (["changes", "--accept", "abcdef12"], "--note"),
        (["changes", "--db", "absent.db"], "holds no history"),
        (["history", "net iree gpu"], "Did you mean 'net iree cpu'"),
        (["history", "net", "--metric", "latncy"], "Did you mean 'latency'"),
    ],
)
def test_a_slip_is_refused(lab, user, arguments, said):
    lab.series([1, 1])
    lab.store()
    done = user.jitlap(*arguments)
    assert (done.status, said in done.err) == (2, True)
