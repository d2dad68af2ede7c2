"""What `export` writes, `import` reads back."""

import csv
import io
import json
import tempfile
from pathlib import Path

import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from results_files import FILES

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


@pytest.fixture(scope="module")
def stored(regular):
    table = "case,metric,value,unit,branch\n=1+1,latency,2,s,@x\n=1+1,gain,-3,%,@x\n"
    regular.jitlap(
        "import",
        regular.write("a.csv", table),
        regular.write("b", FILES["data.js"][0]),
        regular.write("c", FILES["dynamo.csv"][0]),
    )
    return regular


def test_text_stays_text_in_a_spreadsheet(stored):
    rows = list(csv.DictReader(io.StringIO(stored.jitlap("export", "-k", "=1+1").out)))
    assert [(row["case"], row["branch"], row["value"]) for row in rows] == [
        ("'=1+1", "'@x", "2.0"),
        ("'=1+1", "'@x", "-3.0"),
    ]


def test_rows_are_ready_for_pandas(stored):
    frame = pandas.DataFrame(jitlap.rows(db=stored.folder / ".jitlap" / "history.db", metrics="latency"))
    assert frame[frame.workload == "vgg"].set_index("param.batch").value.to_dict() == {64: 0.011, 8: 0.0025}
    assert frame[frame.workload == "fib"].time.dt.day.tolist() == [1, 2]
    assert frame[frame.status == "failed"].value.isna().tolist() == [True]


def test_a_format_of_one_run_takes_the_newest_and_says_what_it_left_out(stored):
    done = stored.jitlap("export", "--format", "github-action-benchmark")
    assert [(one["name"], one["unit"], one["value"]) for one in json.loads(done.out)] == [
        ("fib[suite=Rust]", "s", 3e-8)
    ]
    run = jitlap.rows(db=stored.folder / ".jitlap" / "history.db", keywords="yolo")[0]["run"]
    mixed = stored.jitlap("export", "--format", "github-action-benchmark", "--run", run).err
    assert ("it lacks 1" in mixed, "Use --better" in mixed) == (True, True)
    done = stored.jitlap("export", "--format", "comparative", "--run", run)
    figures = [one["metrics"]["framework_level"] for one in json.loads(done.out)["benchmarks"]]
    assert (figures[0]["median_latency_ms"], figures[0]["compile_time_s"], "error" in figures[2]) == (11, 30.25, True)
    assert "lacks speedup" in done.err


@pytest.mark.parametrize(
    "flags", [("-k", "nothing"), ("--run", "nothing"), ("--db", "nothing.db"), ("--format", "xls")]
)
def test_an_export_that_fails_leaves_the_old_file(stored, flags):
    old = stored.write("out.csv", "old")
    assert (stored.jitlap("export", "-o", old, *flags).status, old.read_text()) == (2, "old")
    assert not (stored.folder / "nothing.db").exists()
