"""What `export` writes of any run, `import` reads back."""

import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitlap

TEXT = st.text(st.sampled_from("ab 1,;'\"=+-@|%\\\t\né😀"), min_size=1, max_size=6).filter(lambda t: t == t.strip())
KINDS = st.sampled_from(
    [("latency", "s", "lower"), ("size", "B", "lower"), ("=rate", "tok/s", "higher"), ("x", "", "higher")]
)
SAMPLES = st.lists(st.floats(1e-9, 1e9), min_size=1, max_size=3).filter(lambda some: len(some) != 2)


@st.composite
def results(draw):
    status, metrics = draw(st.sampled_from(["ok", "unchecked", "ok", "wrong", "timeout"])), {}
    for name, unit, better in draw(st.lists(KINDS, min_size=1, unique=True)) if status in ("ok", "unchecked") else ():
        samples = draw(SAMPLES)
        metrics[name] = {"value": sorted(samples)[len(samples) // 2], "unit": unit, "better": better}
        metrics[name]["samples"] = draw(st.sampled_from([[samples], [[one] for one in samples]]))
    given = {
        "workload": draw(TEXT),
        "param.batch": draw(st.integers(-2, 9)),
        "opt.BEAM": draw(st.booleans()),
        "env.A": "1",
    }
    return {
        "case": draw(TEXT),
        "settings": given,
        "status": status,
        "reason": None if status == "ok" else draw(TEXT),
        "metrics": metrics,
    }


@st.composite
def runs(draw):
    machine = {"host": draw(st.none() | TEXT), "cpu": draw(st.none() | TEXT), "usable_cores": 2}
    source = {"commit": draw(st.none() | TEXT), "branch": draw(st.none() | TEXT), "dirty": draw(st.booleans())}
    header = {"format": 1, "id": "a", "jitlap": "1", "started": draw(st.sampled_from([None, "2026-01-02T03:04:05Z"]))}
    own = draw(st.lists(results(), min_size=1, max_size=3, unique_by=lambda one: one["case"]))
    return header | {"machine": machine, "source": source, "results": own}


def kept(rows, columns):
    return {(row["case"], row["metric"]): {name: row[name] for name in columns or row if name != "run"} for row in rows}


@settings(max_examples=30)
@given(runs())
def test_an_export_loses_nothing_that_its_format_can_hold(run):
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).joinpath("record").write_text(json.dumps(run))
        jitlap.import_files(folder / "record", db=folder / "db")
        before = jitlap.rows(db=folder / "db", samples=True)

        def after(format, **how):
            jitlap.export(folder / "out", format, db=folder / "db", **how)
            jitlap.import_files(folder / "out", db=(db := folder / f"{format}{len(how)}.db"))
            return jitlap.rows(db=db, samples=True)

        assert kept(after("jsonl"), ()) == kept(after("csv", samples=True), ()) == kept(before, ())
        but_samples = [name for name in before[0] if name != "samples"]
        assert kept(after("csv"), but_samples) == kept(before, but_samples)
        assert jitlap.import_files(folder / "out", db=folder / "db").stored == []
        if timed := [row for row in before if row["metric"]]:
            columns = ("value", "unit", "better")
            assert kept(after("github-action-benchmark"), columns) == kept(timed, columns)
        columns = ("time", "commit", "status", "unit", "workload", "param.batch")
        found = {(row["case"], row["metric"]): row for row in after("comparative")}
        for row in (row for row in before if row["unit"] in ("s", "B", None)):
            back = found[row["case"], row["metric"]]
            assert ([back[key] for key in columns], back["value"]) == (
                [row[key] for key in columns],
                pytest.approx(row["value"]),
            )
