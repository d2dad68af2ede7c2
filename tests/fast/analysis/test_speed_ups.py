"""Speed-ups and ties, on a simulated machine whose bursts slow the baseline more than its rival."""

import numpy as np
import pytest
import records

from jitlap.analysis import ranking
from jitlap.measure.crowding import CrowdingMeter
from jitlap.record.result import Result, Turns


def ranked(random, latencies, processes=1, burst=0.0, rounds=120):
    turns = {name: [] for name in latencies}
    for group in range(processes):
        is_busy = np.repeat(random.random(rounds // 20) < burst, 20)
        for (name, latency), harm in zip(latencies.items(), (0.7, 0.3, 0.3), strict=False):
            noise = (
                random.normal(0, 0.008)
                + random.normal(0, 0.01, rounds)
                + is_busy * random.uniform(0.5, 1, rounds) * harm
            )
            turns[name].append({"group": str(group), "medians": list(latency * np.exp(noise))})
    results = [
        Result.model_validate(records.result(name, latency, settings={"backend": name}) | {"turns": turns[name]})
        for name, latency in latencies.items()
    ]
    ranking.rank(results)
    return results


@pytest.mark.parametrize(("processes", "burst"), [(1, 0), (1, 0.5), (3, 0), (3, 0.5)])
def test_intervals_hold_95_times_in_100(processes, burst):
    random = np.random.default_rng(0)
    gains = [ranked(random, {"eager": 3, "iree": 2}, processes, burst)[1].speed_up for _ in range(200)]
    assert np.mean([gain.low < 1.5 < gain.high for gain in gains]) >= 0.95
    assert np.median([gain.high / gain.value for gain in gains]) < (1.03 if processes == 1 else 1.02)


def test_equals_tie_and_a_tenth_slower_does_not():
    random = np.random.default_rng(0)
    marks = [[result.fastest for result in ranked(random, {"eager": 1.1, "iree": 1, "jax": 1})] for _ in range(50)]
    assert marks == [[False, True, True]] * 50


@pytest.mark.parametrize(
    ("cases", "baseline"),
    [
        ([{"backend": "iree"}, {"backend": "eager"}], 1),
        ([{"backend": "jax"}, {"backend": "iree"}], 0),
        ([{"backend": "eager", "opt.channels_last": True}, {"backend": "eager"}], 1),
        ([{"backend": "eager", "precision": "fp32"}, {"backend": "eager", "precision": "bf16"}], 0),
    ],
)
def test_the_baseline_is_plain_eager_or_else_the_first_case(cases, baseline):
    assert cases.index(min(cases, key=ranking.precedence)) == baseline


def test_a_crowded_core_widens_an_interval_that_looks_steady(tmp_path):
    def half_width(figure, is_alike=False):
        meter = CrowdingMeter(tmp_path / "calm.json", "Zen")
        for _ in range(20):
            meter.add("worker", "cpu 0", figure)
        meter.save()
        turns = Turns(group="", medians=[1] * 20, crowding=meter.levels("worker"))
        return ranking.in_turns(turns, turns, is_alike).half_width

    calm, crowded, crowded_alike, calm_again = (
        half_width(-0.4),
        half_width(0.1),
        half_width(0.1, True),
        half_width(-0.3),
    )
    assert calm == calm_again < 0.03 < crowded_alike < 0.06 < 0.25 < crowded
