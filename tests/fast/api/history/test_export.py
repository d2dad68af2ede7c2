"""What `export` writes."""

import csv
import io
import json

import pytest
from results_files import FILES

import jitlap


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
