"""Each format's reader gives what its file says, however the file was saved."""

import contextlib
import csv
import io
import json
import math
import re
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from results_files import FILES

import jitlap
from jitlap.text import streams

HEADER = "commit,time,case,metric,value,unit\n"
REUSING = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)


def outcomes(answer):
    results = [result for run in answer.runs for result in run.results]
    return {
        one.case: (one.status, one.metrics["latency"].value if "latency" in one.metrics else None) for one in results
    }


def figures(answer, case):
    (result,) = (one for one in answer.runs[-1].results if one.case.startswith(case))
    return {name: (pytest.approx(one.value), one.unit, one.better) for name, one in result.metrics.items()}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_known_by_its_content_and_gives_its_results(read, name):
    text, expected = FILES[name]
    found = outcomes(read(text))
    assert found == {case: (status, pytest.approx(time)) for case, (status, time) in expected.items()}


def test_every_format_has_a_file_here(read):
    assert {read(text).files[0].format for text, _ in FILES.values()} | {"jitlap"} == {
        one.name for one in jitlap.list_formats()
    }


@pytest.mark.parametrize(
    ("name", "case", "expected"),
    [
        ("gpt2.log", "gpt2", {"device_time": (0.009, "s", "lower"), "kernel_bandwidth": (55e9, "B/s", "higher")}),
        (
            "llama.log",
            "llama",
            {"enqueue_time": (0.0025, "s", "lower"), "tokens_per_second": (37.5, "tokens/s", "higher")},
        ),
        ("sd.log", "stable", {"device_memory": (4.2e9, "B", "lower")}),
        ("training.log", "mnist", {"test_accuracy": (98.1, "%", "higher")}),
        ("kernels.log", "r_4_8", {"flops": (60.006e12, "FLOP/s", "higher"), "bandwidth": (40e9, "B/s", "higher")}),
        ("comparative.json", "BERT[batch=8,framework=jax,level=c", {"device_memory": (3e6, "B", "lower")}),
        ("google.log", "copy", {"bytes_per_second": (2 * 2**30, "B/s", "higher")}),
        ("dynamo.csv", "vgg[batch=64", {"speedup": (1.5, "", "higher"), "compile_time": (30.25, "s", "lower")}),
        ("turbine.csv", "a", {"speedup": (1.5, "", "higher")}),
        (
            "optimum.json",
            "gpt2",
            {"prefill.latency": (0.2, "s", "lower"), "load_model.peak_memory": (8e8, "B", "lower")},
        ),
        ("custom.json", "parse", {"throughput": (4, "ops/s", "higher")}),
        ("custom.json", "größe", {"size": (2e6, "B", "lower")}),
    ],
)
def test_other_figures_have_a_unit_and_a_direction(read, name, case, expected):
    found = figures(read(FILES[name][0]), case)
    assert {metric: found[metric] for metric in expected} == expected


def test_commit_time_and_machine_come_from_the_file_or_stay_unknown(read):
    (run,) = read(FILES["ait.log"][0]).runs
    (gpu,) = run.machine.gpus
    assert (run.machine.host, gpu.architecture, gpu.compute_units, gpu.driver) == (
        "rack-7",
        "gfx90a",
        104,
        "ROCm 5.3.0",
    )
    assert (run.source.commit[:7], run.source.branch, run.started) == ("0123456", "main", None)
    assert run.results[0].metrics["latency"].samples == [[0.0015, 0.0025]]
    assert read(FILES["google.json"][0]).runs[0].started == datetime(2026, 1, 1, 10, tzinfo=UTC)
    assert read(FILES["google.log"][0]).runs[0].started == datetime(2026, 1, 1, 9, tzinfo=UTC)
    assert [(run.source.commit, run.started.day) for run in read(FILES["data.js"][0]).runs] == [("aa", 1), ("bb", 2)]
    (run,) = read(FILES["pytest.json"][0]).runs
    assert not any([run.started, *run.source.model_dump().values(), *run.machine.model_dump().values()])


def test_a_flag_replaces_what_one_run_says_and_only_fills_in_a_history(read):
    answer = read(FILES["ait.log"][0], commit="abc", machine="pool", time="2026-05-06")
    assert [(run.source.commit, run.machine.host, run.started.month) for run in answer.runs] == [("abc", "pool", 5)]
    assert "--machine replaces the file's own, which is rack-7" in answer.notes[1]
    history = read(FILES["data.js"][0], commit="abc", branch="main").runs
    assert [(run.source.commit, run.source.branch) for run in history] == [("aa", "main"), ("bb", "main")]


def test_only_known_words_of_a_files_name_go_into_a_case(read):
    log = FILES["llama.log"][0]
    assert list(outcomes(read(log, "llama_unjitted-2026-01-05.txt"))) == ["llama[variant=unjitted] tinygrad"]
    assert list(outcomes(read(log, "x", name="mine"))) == ["llama[variant=mine] tinygrad"]
    job = f"##[group]Run JIT=0 python llama.py | tee llama_unjitted.txt\n{log}##[group]Run python llama.py\n{log}"
    assert list(outcomes(read(job))) == ["llama[variant=unjitted] tinygrad", "llama tinygrad"]
    assert list(outcomes(read("batch_size: 4, latency: 2\n", "vit.log"))) == ["vit[batch=4] aitemplate"]
    assert "Give --name" in read("batch_size: 4, latency: 2\n").notes[0]
    assert "vgg[batch=8,variant=training] inductor cuda amp" in outcomes(
        read(FILES["dynamo.csv"][0], "inductor_amp_training.csv")
    )


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            'step in 4.00 ms\nTraceback (most recent call last):\n  File "sd.py"\nAssertionError: too far\n',
            "AssertionError: too far",
        ),
        ("hostname: a\nGPU_arch:  Name: gfx90a\nmake: *** Error 2\n", "no latency"),
        ("dev,name,batch_size,speedup,abs_latency\ncpu,a,1,1.5,2\ncpu,a,1,0,0\n", "no speedup"),
        ("dev,name,batch_size,accuracy\ncpu,a,1,fail_to_run\n", "fail_to_run"),
    ],
)
def test_a_failure_is_never_a_figure(read, text, reason):
    ((result,),) = (run.results for run in read(text).runs)
    assert (result.status, result.metrics) == ("failed", {})
    assert reason in result.reason


def test_what_is_not_read_is_named(read):
    assert (
        "1 line looks like a result and was not read, such as 'ran model in 1'"
        in read("ran model in 2 ms\nran model in 1").notes[0]
    )
    assert "the column 'Fan' is not read" in read("case,metric,value,unit,Fan\na,latency,1,s,8").notes[0]
    (result,) = read(FILES["training.log"][0].partition("\n")[0].replace("1190.50", "nan")).runs[0].results
    assert result.warnings == ["loss leaves out 1 value that is not finite"]


def spreadsheet(text, separator):
    rows = [[re.sub(r"^(\d+)\.(\d+)$", r"\1,\2", cell) for cell in row] for row in csv.reader(io.StringIO(text))]
    csv.writer(saved := io.StringIO(), delimiter=separator).writerows(rows)
    return saved.getvalue()


def on_lines(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


SAVINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "old mac": lambda text: text.replace("\n", "\r").rstrip(),
    "blank rows": lambda text: "\n \n" + text.replace("\n", "\n\n"),
    "title": lambda text: f"Nightly results, 2026\n\n{text}",
    "colour": on_lines(lambda line: f"\x1b[1;32m{line}\x1b[0m"),
    "github": on_lines(lambda line: f"2026-02-03T04:05:06.1234567Z {line}"),
    "gh run view": on_lines(lambda line: f"bench\tRun it\t2026-02-03T04:05:06.1234567Z {line}"),
}
OF_KINDS = {
    ".log": {
        "progress": on_lines(lambda line: f" 50%|##  | 1/2 [00:01<00:01, 1.00it/s]\r{line}"),
        "web page": lambda text: text.replace(" ", "\xa0"),
    },
    ".csv": {
        "semicolons": lambda text: "sep=;\n" + spreadsheet(text, ";"),
        "code fence": lambda text: f"```csv\n{text}```\n",
        "tabs": lambda text: spreadsheet(text, "\t"),
        "quoted commas": lambda text: spreadsheet(text, ","),
        "capitals": lambda text: text.partition("\n")[0].upper() + "\n" + text.partition("\n")[2],
        "empty cells": lambda text: on_lines(lambda line: line and f"{line},,")(text) + ",,,\n",
        "header again": lambda text: text + text.partition("\n")[0],
    },
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_the_same_runs_however_it_was_saved(read, name):
    text = FILES[name][0]
    clean = [run.model_dump() for run in read(text).runs]
    for saving, save in (SAVINGS | OF_KINDS.get(name[-4:], {})).items():
        assert [run.model_dump() for run in read(save(text)).runs] == clean, saving


def test_a_name_is_the_same_with_its_accents_apart(read):
    rows = ",,caf\xe9,latency,1,s\n,,cafe\u0301,latency,3,s\n"
    assert outcomes(read(HEADER + rows)) == {"caf\xe9": ("unchecked", 2)}


@pytest.mark.parametrize("name", ["llama.log", "gpt2.log", "kernels.log", "ait.log"])
def test_a_log_gives_the_same_wherever_its_blocks_end(read, name, monkeypatch):
    saved = SAVINGS["powershell"](FILES[name][0])
    clean = read(saved).runs[0].id
    monkeypatch.setattr(streams, "_SAMPLE", 64)
    for size in (6, 7, 50, 51):
        monkeypatch.setattr(streams, "BLOCK", size)
        assert read(saved).runs[0].id == clean


@pytest.mark.parametrize(
    "written",
    [
        *[
            "2026-03-14T15:30:00Z",
            "2026-03-14 16:30:00+01:00",
            "2026/03/14 15:30",
            "14.03.2026 15:30",
            "3/14/26 3:30 PM",
        ],
        *[
            "14/03/2026 15:30",
            "March 14, 2026 15:30",
            "Sat, 14 Mar 2026 15:30:00 GMT",
            "Sat Mar 14 08:30:00 2026 -0700",
        ],
        *[
            "Sat Mar 14 2026 17:30:00 GMT+0200 (EET)",
            "14-Mar-26 07:30 PST",
            "1773502200",
            "1773502200000",
            "46095.6458333",
        ],
    ],
)
def test_a_time_is_read_in_any_common_spelling_and_never_in_this_machines_zone(read, written, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    assert read(f'{HEADER}a,"{written}",b,latency,1,s').runs[0].started == datetime(2026, 3, 14, 15, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("row", "message", "flags", "expected"),
    [
        ("03/04/2026,b,latency,1,s", 'date_order="dmy"', {"date_order": "dmy"}, (4, 1)),
        ("03/04/2026,b,latency,1,s", 'date_order="mdy"', {"date_order": "mdy"}, (3, 1)),
        ('2026-01-01,b,latency,"1,250",s', 'decimal="point"', {"decimal": "point"}, (1, 1250)),
        ('2026-01-01,b,latency,"1,250",s', 'decimal="comma"', {"decimal": "comma"}, (1, 1.25)),
        ("2026-01-01,b,latency,2,ticks", 'units={"ticks": "ms"}', {"units": {"ticks": "ms"}}, (1, 0.002)),
        ("2026-01-01,b,latency,2,", 'units={"": "ms"}', {"units": {"": "ms"}}, (1, 0.002)),
        ("2026-01-01,b,cost,2,gas", 'better={"gas": "lower"}', {"better": {"gas": "lower"}}, (1, 2)),
    ],
)
def test_what_is_ambiguous_names_its_place_and_the_option_that_settles_it(read, row, message, flags, expected):
    with pytest.raises(jitlap.InputError, match=f"^file:3: .*{message}"):
        read(text := f"Title\n{HEADER}a,{row}")
    (run,) = read(text, **flags).runs
    assert (run.started.month, *(metric.value for metric in run.results[0].metrics.values())) == expected


def test_other_rows_can_settle_a_date_or_a_number(read):
    runs = read(f'{HEADER}a,03/04/2026,b,latency,"1,250",s\nb,13/04/2026,b,latency,"2,500.5",s').runs
    assert [(run.started.month, run.results[0].metrics["latency"].value) for run in runs] == [(4, 1250), (4, 2500.5)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FILES["hyperfine.json"][0][:60], r"file:5:\d+: the JSON is cut off"),
        (FILES["data.js"][0][:-30], "cut off"),
        ('window.BENCHMARK_DATA = {"entries": require("fs").writeFileSync("ran", "")}', r"file:1:37: expected value"),
        (FILES["hyperfine.json"][0] * 2, "trailing characters"),
        ("[" + '{"a":[' * 500, "nested beyond the limit"),
        ('{"results": [{"command": "a", "mean": "slow"}]}', r"results\.0\.mean: .*valid number"),
        (f"{HEADER}a,,b,latency,1,5,s", "file:2: has 7 cells"),
        (f'{HEADER}a,,"b,latency,1,s\n', "quote that is not closed"),
        (f"{HEADER}a,,b,latency,fast,s", "file:2: value is 'fast'"),
        (f"{HEADER}a,March,b,latency,1,s", "not a date"),
        (f"{HEADER}a,2026-03-04 10:00 CST,b,latency,1,s", "several meanings"),
        ("case,metric,value,value\na,b,1,2", "'value' twice"),
        (HEADER, "no rows"),
        ('{"format": 2, "id": "a", "machine": {}}', "newer than this jitlap"),
        ("hello", "no results in a format that jitlap knows. It reads aitemplate"),
        (b"\x89PNG" + bytes(100), "not a text file"),
    ],
)
def test_a_bad_file_gets_its_place_and_its_cause(read, text, message):
    with pytest.raises(jitlap.InputError, match=message):
        read(text)


def read_or_refuse(read, content):
    with contextlib.suppress(jitlap.InputError):
        for run in read(content).runs:
            assert type(run).model_validate_json(run.model_dump_json()) == run
            for result in run.results:
                assert all(math.isfinite(metric.value) for metric in result.metrics.values())
                assert "latency" not in result.metrics or result.metrics["latency"].value > 0
                assert result.status in ("ok", "unchecked") or (result.reason and not result.metrics)


WORDS = [
    "",
    "0",
    "-1",
    "nan",
    "inf",
    "1e999",
    "1e-999",
    "9" * 400,
    "0.00",
    '"',
    ",",
    ";",
    "\n",
    "null",
    "{",
    "]",
    "é",
    "\0",
]
VALUES = st.sampled_from(
    [None, True, 0, -1, 1e308, 10**400, math.nan, math.inf, "", "x", "\0", [], [None], [[]], {}, {"a": {}}]
)


@pytest.mark.parametrize("name", FILES)
@REUSING
@given(data=st.data())
def test_a_damaged_file_gives_sound_results_or_a_clear_error(read, name, data):
    words = re.split(r"([\w.]+)", FILES[name][0])
    for _ in range(data.draw(st.integers(1, 3))):
        words[data.draw(st.integers(0, len(words) - 1))] = data.draw(st.sampled_from(WORDS))
    read_or_refuse(read, "".join(words[: data.draw(st.none() | st.integers(0, len(words)))]))


def slots(value):
    inside = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [slot for key, child in inside for slot in [(value, key), *slots(child)]]


@pytest.mark.parametrize("name", [name for name in FILES if ".js" in name])
@REUSING
@given(data=st.data())
def test_json_of_another_shape_gives_sound_results_or_a_clear_error(read, name, data):
    document = json.loads(FILES[name][0].removeprefix("window.BENCHMARK_DATA ="))
    owner, key = (found := slots(document))[data.draw(st.integers(0, len(found) - 1))]
    owner[key] = data.draw(VALUES)
    read_or_refuse(read, json.dumps(document))


HEADING = "Benchmark  Time  CPU  Iterations\n"
DATED = "2026-0{}-02T10:00:00Z\nRunning ./a\nRun on (8 X 2 MHz CPU s)\n" + HEADING + "BM_a {} ms 1 ms 5\n"
GOOGLE_CSV = "name,iterations,real_time,cpu_time,time_unit\n"
HYPERFINE = '{{"results": [{{"command": "{}", "mean": 1}}]}}\n'


@pytest.mark.parametrize(
    ("text", "runs", "note"),
    [
        (
            "##[group]Run a | tee gpt2_unjitted.txt\na | tee gpt2_unjitted.txt\nb | tee gpt2_jitted.txt\n##[endgroup]\n"
            "using CL backend\nusing gpt2\nran model in 100 ms\nusing CL backend\nran model in 5 ms\n",
            [{"gpt2[variant=unjitted] tinygrad": 0.1, "gpt2[variant=jitted] tinygrad": 0.005}],
            None,
        ),
        (
            "##[group]Run a\nran model in 1 ms\n##[group]Run b\nran model in 3 ms\n",
            [{"gpt2 tinygrad": 0.002}],
            "several steps",
        ),
        ("ran model in 1 ms\nsync in 2 ms\n##[error]Process completed\n", [{"llama tinygrad": 0.001}], "may lack"),
        (
            "*** 1000 E_9  arg 2 sz [2] OPs 1M/ 0.2G  mem  0.1 GB tm 2.00us/ 0.29ms (8.07 GFLOPS,  5.21 GB/s)\n",
            [{"E_9 tinygrad": 2e-6}],
            None,
        ),
        (HEADING + "a_mean 1 s 1 s 30\na_median 2 s 2 s 7\n", [{"a_mean": 1, "a_median": 2}], None),
        (HEADING + "a_mean 1 s 1 s 9\na_median 2 s 2 s 9\na_max 3 s 3 s 9\n", [{"a": 2}], None),
        (HEADING + "BM_a 1 s 1 s 9\nBM_b a warning\n", [{"BM_a": 1}], "1 line looks like a result"),
        ("  Benchmark Time(ms) CPU(ms) Iterations\n  BM_a  20  30  5\n", [{"BM_a": 0.02}], None),
        ("A title\n" + '{"case": "a", "metric": "latency", "value": 1, "unit": "s"}\n' * 3, [{"a": 1}], None),
        (DATED.format(1, 1) + DATED.format(2, 9), [{"BM_a": 0.001}, {"BM_a": 0.009}], None),
        (GOOGLE_CSV + "a,1,2,2,s\nRunning ./b\nLoad Average: 1, 2, 3\nb,1,3,3,s\n", [{"a": 2, "b": 3}], "table: 2"),
        (
            f"Running\n{HYPERFINE.format('a')}ran model in 1 ms\n{HYPERFINE.format('b')}",
            [{"a": 1}, {"b": 1}, {"gpt2 tinygrad": 0.001}],
            None,
        ),
    ],
)
def test_output_that_was_joined_or_mixed_is_told_apart(read, text, runs, note):
    answer = read(text)
    assert [{one.case: one.metrics["latency"].value for one in run.results} for run in answer.runs] == runs
    assert [note in said for said in answer.notes] == [True] * bool(note) if note else not answer.notes


def test_counters_in_columns_and_rates_in_names_are_understood(read):
    (result,) = read("Benchmark Time CPU Iterations CYCLES GB/s\na 1 s 1 s 9 6G 2.5\n").runs[0].results
    assert (result.metrics["CYCLES"].value, result.metrics["GB/s"].better) == (6e9, "higher")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('Running\n{"results": [{"command": "a", "me', "file:2:.*cut off"),
        (HEADER + "a,26-03-04,b,latency,1,s\n", "year first or last"),
        (HEADER + "a,,b,rate,1,Mb/s\n", "not a unit that jitlap knows"),
    ],
)
def test_more_doubts_stop_the_import(read, text, said):
    with pytest.raises(jitlap.InputError, match=said):
        read(text)
