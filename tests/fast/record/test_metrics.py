"""What follows from a metric's entry."""

import random

import pytest

from jitlap.analysis import timing
from jitlap.analysis.paired import comparing
from jitlap.record import metrics

MODEL = {"latency": 0.01, "latency_tail": 0.012, "compile_time": 2.0, "peak_memory": 1e8}
ON_A_GPU = MODEL | {"device_time": 0.008, "device_memory": 1e9}


def evidence(base, head, pairs=12):
    noise = random.Random(0)

    def side(figures):
        def process():
            return {name: [value * noise.gauss(1, 0.001) for _ in range(30)] for name, value in figures.items()}

        return timing.merged([timing.measured(process()) for _ in range(pairs)])

    return comparing.Evidence("case", side(base), side(head), [], 1.0, is_over=True)


@pytest.mark.parametrize("name", ["device_time", "device_memory"])
@pytest.mark.parametrize(("factor", "verdict"), [(1.2, "slower"), (0.8, "faster"), (1, "same")])
def test_a_figure_of_the_device_gets_a_verdict(name, factor, verdict):
    sides = evidence(ON_A_GPU, ON_A_GPU | {name: ON_A_GPU[name] * factor})
    rows = comparing.compare(sides, comparing.Rule(0.02, 0.01, *comparing.judged(sides, {})))
    unchanged = dict.fromkeys(ON_A_GPU.keys() - {"compile_time"}, "same")
    assert {row.metric: row.verdict for row in rows} == unchanged | {name: verdict}
    assert [row.metric for row in rows if row.primary] == ["latency"]


@pytest.mark.parametrize(
    ("more", "requested", "primary", "secondary"),
    [
        ([], ["compile_time"], ["latency", "compile_time"], []),
        (["unet.latency", "unet.compile_time", "flops"], [], ["latency"], ["unet.latency"]),
        (["decode.latency", "time_to_first_token"], [], ["latency"], ["time_to_first_token"]),
    ],
)
def test_roles_decide_what_is_judged(more, requested, primary, secondary):
    judged = metrics.judged_of_model([*MODEL, *more], requested)
    assert judged == (primary, ["latency_tail", "peak_memory", *secondary])


def test_a_stage_has_the_unit_and_direction_of_its_metric():
    made = timing.measured({"unet.flops": [1, 5, 2], "device_time": []})
    assert {name: (metric.value, metric.unit, metric.better) for name, metric in made.items()} == {
        "unet.flops": (2, "FLOP/s", "higher")
    }


def test_a_metric_with_no_entry_has_the_users_margin():
    assert [metrics.margin_of(name, 0.02) for name in ("energy", "peak_memory")] == [0.02, 0.05]
    assert metrics.margin_of("peak_memory", 0.2) == 0.2
