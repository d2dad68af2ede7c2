import io

import pytest
from rich.console import Console

from jitlap.analysis.timing import median_metric
from jitlap.jobs.run.view import show_record
from jitlap.record.comparison import Comparison, Sides
from jitlap.record.run import Run
from jitlap.record.units import format_bytes, format_seconds
from jitlap.report import words


def result(backend, samples=None, status="ok", batch=1, **fields):
    metrics = {
        "latency": median_metric(samples or [[1]], "s"),
        "compile_time": {"value": 12.34, "unit": "s"},
        "peak_memory": {"value": 250e6, "unit": "B"},
    }
    return {
        "case": f"net[batch={batch}] {backend} cpu fp32",
        "settings": {"workload": "net", "backend": backend, "device": "cpu", "precision": "fp32", "param.batch": batch},
        "status": status,
        "metrics": metrics if samples else {},
        "accuracy": {"reference": "eager in fp64", "reference_precision": "fp64", "error": 2.5e-7},
        **fields,
    }


def run(*results):
    start = {"id": "R", "started": "2026-01-01T00:00:00Z", "jitlap": "0", "machine": {"cpu": "Zen"}, "source": {}}
    return Run.model_validate({**start, "results": results})


def table(*results):
    console = Console(file=io.StringIO(), width=40)
    show_record(console, run(*results))
    return console.file.getvalue()


def test_the_table_has_each_figure_and_a_reason_beside_what_is_not_ok():
    lines = table(
        result("eager", [[0.019, 0.02, 0.021]]),
        result("iree", [[0.005, 0.005]], warnings=["busy"]),
        result("jax", status="wrong", reason="output logits is off"),
    ).splitlines()
    assert lines[3:9] == [
        "workload      backend  status  latency         vs eager                   compile  memory    error",
        "net[batch=1]  eager    ok      20.0 ms  ±2.5%  1.00× (baseline)            12.3 s  250 MB  2.5e-07",
        "net[batch=1]  iree     ok      5.00 ms  ±0.0%  4.00× (2.00–8.00) fastest   12.3 s  250 MB  2.5e-07  [1]",
        "net[batch=1]  jax      wrong   output logits is off",
        "",
        "[1] warning: busy",
    ]
    assert lines[-1] == "3 cases: 2 ok, 1 wrong. Run R"


def test_a_speed_up_needs_a_checked_rival_on_the_same_work():
    assert "×" not in table(result("eager", [[2]]), result("iree", [[1]], batch=2))
    assert "×" not in table(result("eager", [[2]]), result("iree", [[1]], status="unchecked"))
    assert "×" not in table(result("eager", [[2]], status="unchecked"), result("iree", [[1]]))


def test_cases_that_were_timed_apart_tie_unless_they_are_far_apart():
    shown = table(result("eager", [[77.4e-6]]), result("iree", [[73e-6]]), result("jax", [[1e-3]]))
    assert ["tied fastest" in line for line in shown.splitlines()[4:7]] == [True, True, False]


@pytest.mark.parametrize(
    ("ends", "text"),
    [((2.019, 22.2), "+101.9% to +2,120%"), ((2e-5, 0.5), "-99.998% to -50.0%"), ((1, 1e40), "+0.0% to >+1,000,000%")],
)
def test_a_change_has_one_notation(ends, text):
    assert words.interval(*ends) == text


def test_the_columns_of_a_comparison_agree_with_its_change():
    sides = Sides(case="net", base=result("iree", [[1.0]]), head=result("iree", [[0.8]]))
    row = Comparison(case="net", metric="latency", verdict="slower", ratio=1.05, margin=0.02)
    assert words.levels(sides, row) == ["1.00 s", "1.05 s"]


def test_users_text_stays_text():
    shown = table(result("jax", status="failed", reason="[bold]x[/] :smile: \x1b[2J\n::error::y"))
    assert r"[bold]x[/] :smile: \x1b[2J\n::error::y" in shown


@pytest.mark.parametrize(
    ("statuses", "plain", "strict"),
    [
        (["ok"], 0, 0),
        (["ok", "unsupported"], 0, 1),
        (["unchecked"], 0, 1),
        (["unsupported"], 3, 1),
        (["ok", "unavailable"], 3, 3),
        (["timeout", "unavailable"], 1, 1),
    ],
)
def test_the_exit_status(statuses, plain, strict):
    record = run(*(result("jax", status=status) for status in statuses))
    assert (record.exit_status(), record.exit_status(strict=True)) == (plain, strict)


def test_figures_round_into_the_next_unit():
    assert [format_seconds(x) for x in (0.00099996, 0.0263, 1234)] == ["1.00 ms", "26.3 ms", "1230 s"]
    assert format_bytes(999_900_000) == "1.00 GB"
