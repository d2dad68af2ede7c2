"""Simulated series that switch between a fast and a slow mode."""

import random

import pytest
from histories import commit


def told(answer):
    return [(change.commit, change.status or change.verdict, change.state) for change in answer.changes]


def switching(seed, count, stays):
    draw, values = random.Random(seed), []
    mode = draw.random() < 0.5
    while len(values) < count:
        mode = not mode
        values += [1.2 if mode else 1.0] * stays(draw)
    return values[:count]


@pytest.mark.parametrize(
    "stays",
    [lambda draw: draw.randint(3, 8), lambda draw: 1 + int(draw.expovariate(1 / 4)), lambda draw: draw.randint(2, 12)],
    ids=["3 to 8", "geometric", "2 to 12"],
)
@pytest.mark.parametrize("count", [60, 150])
def test_two_modes_raise_next_to_no_alerts_and_a_real_step_among_them_is_found(lab, count, stays):
    series = {f"net{seed}": switching(seed, count, stays) for seed in range(20)}
    series["stepped"] = [
        value * (1.5 if at >= count - 25 else 1) for at, value in enumerate(switching(20, count, stays))
    ]
    for place in range(count):
        lab.run(place, *(lab.case(values[place], name) for name, values in series.items()))
    changes = lab.changes().changes
    assert len([change for change in changes if change.case.startswith("net")]) <= 2
    assert ("stepped iree cpu", "slower", "open") in [(one.case, one.verdict, one.state) for one in changes]


def test_a_series_that_stays_in_its_slow_mode_has_stepped(lab):
    lab.series(([1.0] * 5 + [1.2] * 4) * 6 + [1.0] * 5 + [1.2] * 30)
    assert told(lab.changes()) == [(commit(59), "slower", "open")]
