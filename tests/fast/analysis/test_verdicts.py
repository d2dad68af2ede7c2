"""The statistics, on simulated pairs."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jitlap.analysis.paired import pairs, verdicts
from jitlap.analysis.paired.comparing import Evidence, Rule, compare, is_settled, summarise
from jitlap.analysis.timing import median_metric
from jitlap.jobs.bisect.suspects import Suspects
from jitlap.record.comparison import Round

RULE = Rule(0.02, verdicts.ERROR_RATE, ["latency"])
log_ratios = st.lists(st.floats(-0.5, 0.5), min_size=5, max_size=40)
NOISES = {
    "normal": lambda random, count: random.normal(0, 0.015, count),
    "heavy tails": lambda random, count: 0.01 * random.standard_t(2, count),
    "bursts": lambda random, count: random.normal(0, np.where(random.random(count) < 0.1, 0.5, 0.012)),
    "wide": lambda random, count: random.normal(0, 0.1, count),
}


def evidence(values, **head):
    base = median_metric([[1.0] for _ in values], "s").model_copy(update=head)
    head = median_metric([[math.exp(value)] for value in values], "s").model_copy(update=head)
    return Evidence("case", {"latency": base}, {"latency": head}, [], pair_seconds=2, is_over=len(values) == 55)


def judged(values, rule=RULE, **fields):
    (row,) = compare(evidence(values, **fields), rule)
    return row


@pytest.mark.parametrize("noise", NOISES)
def test_despite_stopping_early_the_interval_misses_at_most_one_time_in_a_hundred(noise):
    random = np.random.default_rng(0)
    rows = [judged(NOISES[noise](random, 55)) for _ in range(1500)]
    assert np.mean([not row.low <= 1 <= row.high for row in rows]) <= 0.01
    assert np.mean([row.verdict in ("slower", "faster") for row in rows]) <= 0.01


@pytest.mark.parametrize(
    ("change", "verdict", "rate"), [(0, "same", 0.9), (0.03, "slower", 0.9), (0.05, "slower", 0.99)]
)
@pytest.mark.parametrize("noise", ["normal", "bursts"])
def test_ordinary_noise_is_seen_through(noise, change, verdict, rate):
    random = np.random.default_rng(0)
    rows = [judged(math.log1p(change) + NOISES[noise](random, 55)) for _ in range(300)]
    assert np.mean([row.verdict == verdict for row in rows]) >= rate


@given(log_ratios)
def test_swapping_the_sides_mirrors_the_answer(values):
    forward, backward = judged(values), judged([-value for value in values])
    assert backward.verdict == {"slower": "faster", "faster": "slower"}.get(forward.verdict, forward.verdict)
    assert (backward.low, backward.high) == pytest.approx((1 / forward.high, 1 / forward.low))


@given(log_ratios, st.floats(0.001, 0.3))
def test_the_interval_shown_is_the_one_that_decided(values, margin):
    row = judged(values, Rule(margin, 0.01, ["latency"]))
    assert row.low <= row.ratio <= row.high
    if row.verdict == "slower":
        assert row.low >= 1
        assert row.ratio >= 1 + margin
    elif row.verdict == "same":
        assert 1 - margin <= row.low <= row.high <= 1 + margin + 1e-12
    elif row.verdict == "unsure":
        assert row.reason
    if row.verdict != "unsure" and verdicts.is_planned(row.pairs):
        assert judged([*values, 9.0, 9.0, 9.0], Rule(margin, 0.01, ["latency"])) == row


@given(st.integers(1, 5000))
def test_the_looks_never_spend_more_than_the_error_rate(count):
    looks = verdicts.looks(count)
    assert sum(look.share for look in looks) < 1
    assert sum(look.share for look in verdicts.looks(count, is_over=True)) < 1
    assert looks[-1].pairs == count


def test_the_metrics_share_one_error_rate():
    rule = Rule(0.02, 0.01, ["latency", "compile_time"], ["latency_tail", "peak_memory", "step.latency"])
    assert sum(map(rule.error_rate_of, [*rule.primary, *rule.secondary])) == pytest.approx(0.01)


@given(log_ratios)
def test_the_trimmed_mean_is_scipys(values):
    assert verdicts.trimmed(values)[0] == pytest.approx(stats.trim_mean(values, 0.15), abs=1e-12)


def test_too_few_pairs_give_no_verdict_and_say_how_long_it_would_take():
    row = judged([0.7, 0.7, 0.7])
    assert (row.verdict, row.low, row.more_seconds) == ("unsure", None, 4)
    assert "3 of the 5 pairs" in row.reason
    assert [is_settled(evidence([0.7] * count), RULE) for count in (4, 5, 6)] == [False, True, False]


def test_the_time_that_would_settle_it_is_about_right():
    runs = np.random.default_rng(0).normal(0, 0.05, (100, 600))
    early = [(judged(values[:28]), judged(values).pairs) for values in runs]
    guesses = [(28 + row.more_seconds / 2) / needed for row, needed in early if row.more_seconds]
    assert len(guesses) > 80
    assert 0.5 < np.median(guesses) < 2
    assert "pairs vary by" in early[0][0].reason


def test_less_of_a_good_thing_is_slower():
    assert judged([-0.1] * 5, better="higher").verdict == "slower"


def test_a_figure_with_few_digits_is_never_the_same_by_rounding():
    row = judged([0.0] * 10, resolution=0.1)
    assert (row.verdict, row.more_seconds) == ("unsure", None)
    assert "too few digits" in row.reason


def test_the_geometric_mean_is_over_the_cases():
    mean = summarise([judged([math.log(2)] * 5), judged([math.log(8)] * 5)]).geometric_means["latency"]
    assert (mean.ratio, mean.cases) == (pytest.approx(4), 2)


def rounds(*head_waits):
    return [Round(passes=2, base_wait=0, head_wait=wait) for wait in head_waits]


def test_rounds_that_a_neighbour_disturbed_are_left_out():
    head, waits = [[1.0] * 6 + [9.0] * 10, [9.0] * 16], [rounds(0, 0, 0.1, *[1] * 5), rounds(0, 0, *[1] * 6)]
    assert pairs.by_round([[1.0] * 16] * 2, head, waits)[0] == [0]


def test_a_side_that_oversubscribes_its_own_threads_keeps_its_rounds():
    assert pairs.by_round([[1.0] * 8], [[3.0] * 8], [rounds(2, 2.1, 2, 2.2)])[0] == [pytest.approx(math.log(3))]


@st.composite
def histories(draw):
    count = draw(st.integers(1, 40))
    parents = {0: []}
    for commit in range(1, count):
        parents[commit] = sorted({commit - 1, draw(st.integers(0, commit - 1))}) if commit % 3 else [max(commit - 2, 0)]
    return parents, draw(st.integers(0, count - 1)), draw(st.sets(st.integers(0, count - 1), max_size=3))


@given(histories())
def test_bisecting_never_loses_the_culprit_and_is_exact_when_every_commit_builds(history):
    parents, culprit, broken = history

    def reach(commit):
        found, todo = set(), [commit]
        while todo:
            found.add(one := todo.pop())
            todo += [parent for parent in parents[one] if parent not in found]
        return found

    if culprit not in reach(len(parents) - 1):
        return
    suspects = Suspects({str(commit): list(map(str, its)) for commit, its in parents.items()})
    while commit := suspects.next():
        suspects.mark(commit, None if int(commit) in broken else culprit in reach(int(commit)))
    assert str(culprit) in suspects.left
    assert set(map(int, suspects.left[:-1])) <= broken


def test_a_thousand_commits_take_ten_steps():
    suspects, steps = Suspects({str(commit): [str(commit - 1)] for commit in range(1000)}), 0
    while commit := suspects.next():
        suspects.mark(commit, int(commit) >= 317)
        steps += 1
    assert (suspects.left, steps) == (["317"], 10)


@pytest.mark.parametrize(
    ("tails", "settled"),
    [([5.4, 5.5, 1.8, 5.5, 5.5], False), ([5.4, 5.5, 5.4, 5.5, 5.5], True), ([0.5, 1.9, 1.0, 0.7, 1.5], True)],
)
def test_measuring_goes_on_for_a_tail_that_looks_slower_but_not_for_one_that_is_only_noisy(tails, settled):
    found = evidence([0] * 5)
    found.base["latency_tail"] = found.base["latency"]
    found.head["latency_tail"] = median_metric([[tail] for tail in tails], "s")
    assert is_settled(found, Rule(0.02, 0.01, ["latency"], ["latency_tail"])) is settled


def tail_calls(blocks, delays=None):
    """Each block is its first call and then the timed ones."""
    rounds = [
        Round(passes=len(block) - 1, base_wait=0, head_wait=0, head_first=block[0], head_delay=delay)
        for block, delay in zip(blocks, delays or [0] * len(blocks), strict=True)
    ]
    return sorted(pairs.calls_for_the_tail([call for block in blocks for call in block[1:]], rounds, "head"))


def test_the_tail_sees_a_stall_on_a_blocks_first_call_without_the_cost_of_the_switch():
    assert tail_calls([[3, 2], [23, 2, 2], [3, 22], [3, 2]]) == [2] * 7 + [22, 22]


def test_the_tail_leaves_out_only_the_time_that_other_programs_took():
    assert tail_calls([[2, 2, 2], [2, 9, 5], [2, 22], [2, 2, 2]], [1, 10, 4, 0]) == [2] * 10 + [18]
