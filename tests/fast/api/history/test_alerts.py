"""What `changes` and `compare` must not be silent about, and what they must not cry out about."""

import pytest
from histories import commit

import jitlap


def told(answer):
    return [(change.commit, change.status or change.verdict, change.state) for change in answer.changes]


@pytest.mark.parametrize(
    ("values", "at", "status"),
    [
        ([1] * 6 + ["failed", 1] * 8, 6, "failed"),
        ([1] * 6 + ["wrong", 1, 1] * 4, 6, "wrong"),
        ([1] * 6 + ["unavailable"] * 30, 6, "unavailable"),
        (["unavailable"] * 30, 0, "unavailable"),
        (["wrong"] * 9, 0, "wrong"),
        (["timeout"] * 9, 0, "timeout"),
    ],
)
def test_a_case_that_is_not_well_is_one_open_alert_until_it_is_accepted_or_mended(lab, user, values, at, status):
    lab.series(values)
    answer = lab.changes()
    assert told(answer) == [(commit(at), status, "open")]
    assert user.jitlap("changes").status == 1 and user.jitlap("report").status == 0
    lab.changes(accept=answer.changes[0].id, note="known")
    lab.series(values[-3:], len(values))
    assert told(lab.changes()) == [(commit(at), status, "accepted")]
    lab.changes(reopen=answer.changes[0].id)
    lab.series([1] * 6, len(values) + 3)
    assert lab.changes().exit_status(strict=True) == 0


def test_no_alert_is_open_for_a_known_failure_or_for_a_case_that_another_machine_runs(lab):
    for place in range(9):
        lab.run(place, lab.case("wrong", "known", known_failure="a bad fusion"), lab.case("unavailable"))
        lab.run(place, lab.case(), cpu="Xeon")
    assert [(change.state, change.note) for change in lab.changes().changes] == [
        ("accepted", "the suite knows it: a bad fusion")
    ]


def test_a_case_that_crashes_seldom_but_again_and_again_is_one_alert(lab):
    week = [1] * 6 + ["failed"]
    lab.series(week * 4 + [1])
    assert told(lab.changes()) == []
    lab.series(week * 4 + [1] * 6, 29)
    assert told(lab.changes()) == [(commit(6), "failed", "open")]
    lab.series([1] * 14, 63)
    assert lab.changes().exit_status(strict=True) == 0


@pytest.mark.parametrize("hours", [24, 1])
def test_runs_at_one_commit_that_double_are_a_step(lab, hours):
    for night in range(26):
        lab.run(0, lab.case(1 + (night >= 20)))
        lab.wait(hours - 1)
    (change,) = lab.changes().changes
    assert (change.run, change.state, round(change.ratio)) == ("run" + str(20 * hours), "open", 2)
    assert lab.changes(accept=change.id, note="known").exit_status() == lab.changes().exit_status() == 0


@pytest.mark.parametrize("early", [0, 1, 2, 3])
def test_a_step_just_after_a_change_of_cpu_is_found_and_one_right_at_it_is_told_of(lab, early):
    lab.series([1.0] * 20)
    for place in range(20, 32):
        lab.run(place, lab.case(0.9 * (1.5 if place >= 20 + early else 1)), cpu="Xeon")
    answer = lab.changes()
    assert told(answer) == ([(commit(20 + early), "slower", "open")] if early else [])
    assert early or any("35% worse since it moved from Zen" in note for note in answer.notes)


def test_the_alerts_of_a_retired_machine_are_not_open(lab):
    lab.series([1] * 9 + [2] * 9 + ["wrong"])
    for place in range(19, 45):
        lab.run(place, lab.case(), cpu="Xeon")
        if place == 22:
            assert lab.changes().exit_status() == 1
    assert {change.state for change in lab.changes().changes} == {"retired"}


@pytest.mark.needs("git")
@pytest.mark.parametrize("is_fresh_clone", [False, True])
def test_commits_that_a_force_push_dropped_leave_the_series(lab, user, is_fresh_clone):
    kept = [user.commit(f"kept {place}") for place in range(9)]
    dropped = [user.commit(f"dropped {place}") for place in range(7)]
    for one in (*kept, *dropped):
        lab.run(one, lab.case(1 + (one in dropped)))
    assert lab.changes().exit_status() == 1
    user.git("reset", "-q", "--hard", kept[-1])
    if is_fresh_clone:
        user.git("reflog", "expire", "--expire=now", "--all"), user.git("gc", "-q", "--prune=now")
        lab.run(user.commit("again"), lab.case())
    answer = lab.changes()
    assert (answer.changes, answer.notes) == ([], ["runs left out for commits that the branch no longer has: 7"])


@pytest.mark.parametrize(
    ("metric", "usual", "head", "verdict"),
    [("throughput", 100, 0, "slower"), ("breaks", -100, -99.9, "same"), ("breaks", -100, -80, "slower")],
)
@pytest.mark.parametrize("noise", [0, 0.002])
def test_compare_judges_values_of_zero_or_less(lab, metric, usual, head, verdict, noise):
    lab.series([usual] * 12 + [head], metric=metric, noise=noise)
    assert [row.verdict for row in lab.compare(commit(11), commit(12)).comparisons] == [verdict]


@pytest.mark.parametrize("printed", ["0 ms", "-5 ms", "0.000 s"])
def test_a_commands_time_of_zero_or_less_is_a_failure(lab, printed):
    (result,) = jitlap.run(
        settings={"command": f"echo took {printed}", "metric.time": "took {}", "expect": "took"}
    ).results
    assert (result.status, result.metrics) == ("failed", {})
