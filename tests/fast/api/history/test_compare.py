"""`compare` finds its sides in the history, and judges them by each series' own noise."""

import pytest
from histories import commit

import jitlap


def verdicts(answer):
    return {row.case.split()[0]: row.verdict for row in answer.comparisons}


def test_each_series_is_judged_by_its_own_noise(lab, user):
    def cases(factor):
        quiet = [lab.case(value, name, noise=0.002) for name, value in [("a", factor), ("b", 1), ("c", 1 / factor)]]
        return *quiet, lab.case(factor, "noisy", noise=0.1), lab.case(factor, "rate", "throughput", noise=0.002)

    for place in range(30):
        lab.run(place, *cases(2 if place < 12 else 1))  # an old step is no noise
    lab.run(30, *cases(1.06))
    answer = lab.compare(commit(29)[:9], "run30")
    assert verdicts(answer) == {"a": "slower", "b": "same", "c": "faster", "noisy": "unsure", "rate": "faster"}
    assert answer.comparisons[0].low < 1.06 < answer.comparisons[0].high
    done = user.jitlap("compare")
    assert (done.status, done.json["base"]["commit"], "its runs vary by" in done.out) == (1, commit(29), True)


def test_too_little_history_is_unsure_however_large_the_change(lab):
    lab.series([1, 1, 1, 3])
    (row,) = (answer := lab.compare("run2", "run3")).comparisons
    assert (row.verdict, row.low, "3 of the 8 runs" in row.reason) == ("unsure", None, True)
    assert (row.ratio, answer.exit_status(), answer.exit_status(strict=True)) == (pytest.approx(3, rel=0.03), 0, 1)


def test_more_runs_of_a_side_narrow_the_interval(lab):
    lab.series([1] * 20)
    for _ in range(9):
        lab.run(20, lab.case())
        lab.run(21, lab.case(), branch="topic")
    (one,), (nine,) = (lab.compare(*sides).comparisons for sides in [("run20", "run21"), ("main", "topic")])
    assert (nine.pairs, nine.high / nine.low - 1) == (9, pytest.approx((one.high / one.low - 1) / 3, rel=0.05))


def test_new_failures_and_vanished_cases_are_listed(lab, user):
    lab.run(0, lab.case(name="breaks"), lab.case(name="goes"), lab.case("failed", "mends"), lab.case("failed", "stays"))
    lab.run(0, lab.case(name="of another job"), suite="other")
    lab.run(1, lab.case("wrong", "breaks"), lab.case(name="new"), lab.case(name="mends"), lab.case("failed", "stays"))
    answer = lab.compare(commit(0), commit(1))
    listed = (answer.new_failures, answer.vanished, answer.mended, answer.added)
    assert [[one.case.split()[0] for one in part] for part in listed] == [["breaks"], ["goes"], ["mends"], ["new"]]
    assert set(verdicts(answer).values()) == {"broken"}
    assert "suite other" in answer.notes[0]
    done = user.jitlap("compare", commit(0), commit(1))
    assert (done.status, "new failure: breaks iree cpu: wrong: it was wrong" in done.out) == (1, True)


@pytest.mark.parametrize("dirty", [False, True])
def test_a_base_that_ran_only_part_of_the_suite_hides_nothing(lab, dirty):
    for place in range(12):
        lab.run(place, lab.case(name="a"), lab.case(name="b"), dirty=dirty)
    lab.run(12, lab.case(name="a"), dirty=dirty)
    lab.run(13, lab.case(name="a"), lab.case(2, "b"), branch="topic", dirty=dirty)
    answer = lab.compare(None, "topic")
    assert (verdicts(answer)["b"], answer.base.commit, answer.added) == ("slower", commit(12), [])


def test_a_case_with_no_latency_is_judged(lab):
    lab.series([5] * 12, metric="throughput", noise=0.001)
    assert lab.compare().exit_status(strict=True) == 0


def test_a_crash_that_turns_wrong_is_new(lab):
    lab.series([5] * 12, metric="throughput", noise=0.001)
    lab.series(["failed", "wrong"], 12)
    assert [one.head for one in lab.compare().new_failures] == ["wrong"]


def test_unlike_hardware_is_refused_unless_told_otherwise(lab):
    lab.series([1] * 10)
    lab.run(10, lab.case(2, settings={"threads": 8}), cpu="Xeon", usable_cores=8)
    for sides in [(), ("run9", "run10")]:
        with pytest.raises(jitlap.InputError, match=r"Zen, 2 cores, and the head on Xeon, 8 cores.*any_hardware=True"):
            lab.compare(*sides)
        assert verdicts(lab.compare(*sides, any_hardware=True)) == {"net": "slower"}


@pytest.mark.needs("git")
def test_the_baseline_is_the_merge_base_on_like_hardware(lab, user):
    main = [user.commit(str(place)) for place in range(14)]
    for place, one in enumerate(main):
        lab.run(one, lab.case(1 if place <= 10 else 2, noise=0.002), cpu="Xeon" if place == 10 else "Zen")
    user.git("checkout", "-qb", "topic", main[10])
    user.git("tag", "v1", main[3])
    lab.run(tip := user.commit("topic"), lab.case(1.1, noise=0.002), branch=None)
    for sides in [(), (None, "topic"), (None, "HEAD"), (None, tip[:7])]:
        answer = lab.compare(*sides)
        assert (answer.base.commit, answer.head.commit, verdicts(answer)) == (main[9], tip, {"net": "slower"})
    assert f"merge base {main[10][:10]} has no like results" in answer.notes[0]
    assert [lab.compare(name, "topic").base.commit for name in ("main", "v1")] == [main[13], main[3]]
    assert lab.compare(None, "main").base.commit == main[12]

    user.git("checkout", "-q", "main")
    user.git("merge", "-q", "--no-edit", "topic")
    user.git("checkout", "-q", "topic")
    assert lab.compare().base.commit == main[9]
    dirty = lab.run(tip, lab.case(noise=0.002), dirty=True)
    assert lab.compare().head.runs == [dirty]
    unmeasured = user.commit("later")
    assert "its newest results are from" in lab.compare(None, "topic").notes[0]
    for sides in [(), (None, unmeasured)]:
        with pytest.raises(jitlap.InputError, match=f"{unmeasured[:10]}, which"):
            lab.compare(*sides)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["nothing", "run1"], "is no run, commit or branch"),
        (["00000", "run1"], "is the start of 2 commits"),
        (["run0"], "no results from main before the head"),
        (["a", "b", "c"], "a comparison has two"),
        (["-k", "nothing"], "no such case"),
    ],
)
def test_a_slip_is_refused(lab, user, arguments, said):
    lab.series([1, 1])
    lab.store()
    done = user.jitlap("compare", *arguments)
    assert (done.status, said in done.err) == (2, True)
