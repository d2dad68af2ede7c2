"""Compilers side by side, and machines that have gone quiet."""

from datetime import UTC, datetime, timedelta

import pytest
import records

from jitlap.analysis.trends.silent_runners import runners
from jitlap.analysis.trends.standings import standings
from jitlap.record.measurements import RunFacts
from jitlap.record.result import Result


def test_means_are_over_what_all_pass_and_a_wrong_answer_has_no_speed():
    cells = {"eager": (4, 8, 1), "iree": (2, 1, "wrong"), "jax": ("unavailable",) * 3}
    results = [
        records.result(work, *([0, one] if isinstance(one, str) else [one]), settings={"backend": name})
        for name, own in cells.items()
        for work, one in zip("abc", own, strict=True)
    ]
    (table,) = standings(map(Result.model_validate, results), "Zen")
    assert [(one.passed, one.tried, one.speed_up) for one in table.backends] == [
        (3, 3, 1),
        (2, 3, pytest.approx(4)),
        (0, 0, None),
    ]
    assert [one.in_means for one in table.workloads] == [True, True, False]


@pytest.mark.parametrize(("group", "leaders"), [("one run", ["iree"]), (None, ["eager", "iree"])])
def test_a_close_winner_has_the_star_only_if_it_took_turns(group, leaders):
    results = [
        records.result("a", latency, settings={"backend": name})
        | {"turns": [{"group": group or name, "medians": [latency] * 20}]}
        for name, latency in {"eager": 77.4, "iree": 73.0, "jax": 900}.items()
    ]
    (table,) = standings(map(Result.model_validate, results), "Zen")
    assert [name for name, cell in table.workloads[0].backends.items() if cell.fastest] == leaders


@pytest.mark.parametrize(
    ("days", "silence", "state"),
    [
        (range(20), 1.2, "active"),
        (range(20), 2, "quiet"),
        ([at / 48 for at in range(100)], 2, "quiet"),
        ([d for d in range(26) if d % 7 < 5], 3.2, "active"),
    ],
)
@pytest.mark.parametrize("host", ["box", "fv-{}"])
def test_a_runner_is_quiet_by_its_own_rhythm(days, silence, state, host):
    start = datetime(2026, 1, 5, tzinfo=UTC)
    facts = [
        RunFacts("", start + timedelta(day), None, None, False, None, host.format(day), "Zen", 2, None, {}, None)
        for day in days
    ]
    assert [one.state for one in runners(facts, facts[-1].time + timedelta(silence))] == [state]
