"""The detector finds steps in many kinds of noise, and little else."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitlap.analysis.trends import change_points, series_groups

SERIES, POINTS = 36, 150


def lagging(shocks):
    for at in range(1, POINTS):
        shocks[:, at] = 0.5 * shocks[:, at - 1] + 0.87 * shocks[:, at]
    return shocks


NOISES = {
    "normal": lambda g, e: 0.015 * e,
    "heavy tails": lambda g, e: 0.01 * g.standard_t(2, e.shape),
    "spikes": lambda g, e: 0.01 * e + (g.random(e.shape) < 0.05) * g.exponential(0.3, e.shape),
    "lagging": lambda g, e: 0.01 * lagging(e),
    "common": lambda g, e: 0.01 * e + 0.08 * g.normal(size=POINTS) * g.uniform(0.5, 1.5, (SERIES, 1)),
    "a pool": lambda g, e: 0.01 * e + g.uniform(0, 0.4, (SERIES, 3))[:, g.integers(0, 3, POINTS)],
    "gaps": lambda g, e: np.where(g.random(e.shape) < 0.1, np.nan, 0.01 * e + 0.04 * g.normal(size=POINTS)),
}


def noise(kind, seed=0):
    generator = np.random.default_rng(seed)
    return NOISES[kind](generator, generator.normal(size=(SERIES, POINTS)))


def lasting(values, find=change_points.together):
    found = find(values, np.full(len(values), np.log1p(0.02)))
    return [(row, step) for row, own in enumerate(found) for step in own if step.is_lasting]


@pytest.mark.parametrize("kind", NOISES)
def test_steps_of_six_percent_are_found_with_their_place_and_size(kind):
    values, planted = noise(kind), {row: (12 + 11 * row, 0.06 * (-1) ** row) for row in range(12)}
    for row, (at, size) in planted.items():
        values[row, at:] += size
    found = lasting(values)
    assert [row for row, _ in found] == list(planted)
    assert sum(step.good < planted[row][0] <= step.bad for row, step in found) >= 11
    assert all(step.after - step.before == pytest.approx(planted[row][1], abs=0.02) for row, step in found)


@pytest.mark.parametrize("kind", NOISES)
@pytest.mark.parametrize("find", [change_points.alone, change_points.together])
def test_noise_alone_has_hardly_a_step(kind, find):
    assert sum(len({step.at for _, step in lasting(noise(kind, seed), find)}) for seed in range(3)) <= 1


@pytest.mark.parametrize("kind", ["normal", "spikes", "common", "a pool"])
@pytest.mark.parametrize("count", [SERIES, 22, 10])
def test_a_slowdown_of_much_of_the_suite_is_not_taken_for_its_noise(kind, count):
    values = noise(kind)
    values[:count, 90:] += 0.25
    found = lasting(values)
    assert [row for row, _ in found] == list(range(count))
    places = [step.at for _, step in found]
    assert set(places) <= {89, 90, 91}
    assert max(map(places.count, places)) >= 0.9 * count  # a spike just before the step can look like its start
    assert all(step.after - step.before == pytest.approx(0.25, abs=0.06) for _, step in found)


@pytest.mark.parametrize("since", range(5, 10))
def test_a_new_step_of_the_suite_has_no_echo_in_its_newest_points(since):
    values = noise("normal")[:12, :45] / 3 + np.random.default_rng(since).normal(0, 0.02, 45)
    values[:, -since:] += 0.2
    assert [[step.at for step in own] for own in change_points.together(values, np.full(12, 0.02))] == [
        [45 - since]
    ] * 12


def test_steps_on_top_of_each_other_last_together():
    values = noise("normal")[:1, :28] / 3 + np.log([1] * 20 + [1.5] * 4 + [2] * 4)
    assert [step.at for _, step in lasting(values, change_points.alone)] == [20]


def test_a_creep_adds_up():
    found = lasting(noise("normal")[:1] / 5 + np.linspace(0, 0.1, POINTS), change_points.alone)
    assert 0.06 < sum(step.size for _, step in found) < 0.11


@given(
    st.lists(st.sampled_from([0.0, 1.0, 1.01, 2.0, -3.0, 1e-300, 1e300]), min_size=1, max_size=40), st.integers(1, 9)
)
def test_any_series_gives_steps_that_lie_within_it(numbers, count):
    values = [np.roll(numbers, shift)[shift % 3 :] for shift in range(count) if len(numbers) > shift % 3]
    scaled = [series_groups.Scale.of(one).to(one) for one in values]
    found = series_groups.steps_of(
        scaled, [np.arange(len(numbers))[-len(one) :] for one in values], np.full(len(values), 0.02)
    )
    for one, own in zip(values, found, strict=True):
        assert all(0 <= step.good < step.at <= step.bad < len(one) and np.isfinite(step.size) for step in own)
        assert [step.at for step in own] == sorted({step.at for step in own})
