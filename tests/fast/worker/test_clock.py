"""Warm-up and measuring, on a simulated clock."""

import itertools
from unittest.mock import Mock

import pytest

from jitlap.worker import clock, resources

MS = 1_000_000


@pytest.fixture
def calls(monkeypatch):
    """Makes a block whose calls take the given numbers of nanoseconds."""
    now = [0.0]
    monkeypatch.setattr(clock, "perf_counter", lambda: now[0])

    def make(durations):
        durations = iter(durations)

        def block(count):
            times = list(itertools.islice(durations, count))
            now[0] += sum(times) / 1e9
            return {clock.LATENCY: times}

        return block

    return make


def test_warm_up_lasts_while_calls_get_faster(calls):
    falling = [int(100 * MS * 0.9**index) for index in range(30)]
    warm = clock.warm_up(calls(itertools.chain(falling, itertools.repeat(4 * MS))), limit_s=5)
    assert warm.steady
    assert warm.passes > len(falling)


def test_warm_up_gives_up_at_its_limit_and_says_so(calls):
    assert not clock.warm_up(calls(int(2000 * MS * 0.9**index) for index in itertools.count()), limit_s=5).steady


def test_measuring_stops_on_the_budget(calls):
    samples, dropped = clock.measure(calls(itertools.repeat(MS)), budget_s=1, pass_s=0.001)
    assert len(samples[clock.LATENCY]) == pytest.approx(1000, abs=2)
    assert dropped == 0


def test_a_slow_model_gets_five_calls_and_a_fast_one_a_bounded_number(calls):
    assert len(clock.measure(calls(itertools.repeat(9000 * MS)), 1, 9)[0][clock.LATENCY]) == 5
    assert len(clock.measure(calls(itertools.repeat(100)), 1, 1e-7)[0][clock.LATENCY]) == clock.MOST_PASSES


def test_a_slow_start_is_dropped_but_later_stalls_are_kept(calls):
    durations = itertools.chain([10 * MS] * 20, itertools.cycle([MS] * 19 + [10 * MS]))
    samples, dropped = clock.measure(calls(durations), budget_s=1, pass_s=0.01)
    assert dropped == 20
    assert samples[clock.LATENCY][:20] == [MS] * 19 + [10 * MS]


@pytest.mark.parametrize("is_own", [True, False])
def test_queueing_is_a_delay_only_as_far_as_the_process_left_its_cpus_unused(monkeypatch, is_own):
    second = 10**9
    readings = {"_queued_ns": second // 2, "perf_counter_ns": second, "process_time_ns": second // (2 - is_own)}
    for name, end in readings.items():
        monkeypatch.setattr(resources, name, Mock(side_effect=[0, end]))
    monkeypatch.setattr(resources, "allowed_cpus", lambda: [0])
    assert resources.Delay().ns() == (0 if is_own else second // 2)
