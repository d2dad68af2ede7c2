"""Files that an import could take for something else."""

import json

import pytest

import jitlap

HEADER = "commit,time,case,metric,value,unit"


def latencies(imported):
    return {one.case: one.metrics["latency"].value for run in imported.runs for one in run.results}


@pytest.mark.parametrize("name", ["all.jsonl", "all.csv"])
def test_an_export_is_read_as_one_whatever_settings_its_cases_have(lab, name):
    lab.series([1, 2], settings={"name": "job", "command": "true", "param.dev": 1})
    lab.store()
    jitlap.export(name)
    assert jitlap.import_files(name, db="copy.db").files[0].format == "table"
    assert [(row["commit"], row["time"]) for row in jitlap.rows(db="copy.db")] == [
        (row["commit"], row["time"]) for row in jitlap.rows()
    ]


@pytest.mark.parametrize(
    ("column", "values", "names"),
    [
        ("Backend", ("iree", "jax"), ["net iree", "net jax"]),
        ("batch", (1, 64.0), ["net[batch=1]", "net[batch=64]"]),
        ("param.size", ("s", "xl"), ["net[size=s]", "net[size=xl]"]),
    ],
)
def test_a_column_with_a_setting_tells_cases_apart(read, column, values, names):
    rows = [
        {"case": "net", column: one, "metric": "latency", "value": time, "unit": "ms"}
        for one, time in zip(values, (5, 500), strict=True)
    ]
    table = "\n".join(",".join(map(str, row)) for row in [rows[0], *(row.values() for row in rows)])
    for text in (table, json.dumps(rows)):
        assert latencies(read(text)) == dict(zip(names, (0.005, 0.5), strict=True))


def test_an_unknown_column_that_differs_between_samples_is_asked_about(read):
    table = "case,{},metric,value,unit\nnet,a,latency,1,s\nnet,b,latency,3,s\n"
    for column in ("size", "max_seq_len", "model_id", "compiler"):
        with pytest.raises(jitlap.InputError, match=rf"file:3: .* column '{column}'.* param.{column}"):
            read(table.format(column))
    for column in ("iteration", "max_ms", "job_id"):
        assert latencies(read(table.format(column))) == {"net": 2}


@pytest.mark.parametrize("text", ["commit,case,value,unit\n1,net,5,ms\n", '[{"case": "net", "value": 5}]'])
def test_a_missing_column_is_named(read, text):
    with pytest.raises(jitlap.InputError, match="lacks the column 'metric'"):
        read(text)


@pytest.mark.parametrize("time", ["2026-01-0{}", ""])
def test_a_file_that_has_grown_doubles_nothing(lab, tmp_path, time):
    rows = [f"{day},{time.format(day)},{case},latency,{day + 1},s" for day in (1, 2) for case in "abb"]
    for count in (4, 5, 6, 4):
        (tmp_path / "all.csv").write_text("\n".join([HEADER, *rows[:count]]))
        jitlap.import_files("all.csv")
    assert [(row["commit"], row["case"], len(row["samples"][0])) for row in jitlap.rows(samples=True)] == [
        (day, *case) for day in "12" for case in (("a", 1), ("b", 2))
    ]
    (tmp_path / "all.csv").write_text(f"{HEADER}\n2,{time.format(2)},a,latency,9,s")
    assert len(jitlap.import_files("all.csv").stored) == 1 and len(jitlap.rows()) == 5


def test_files_with_no_results_beside_those_that_have_some_are_skipped(lab, user):
    config = {"backend": {"model": "net"}, "scenario": {"latency": True, "memory": True}}
    report = {"forward": {"latency": {"unit": "s", "values": [1]}, "memory": None}}
    user.write("runs/crashed/benchmark_config.json", json.dumps(config))
    user.write("runs/finished/benchmark.json", json.dumps({"config": config, "report": report}))
    user.write("runs/inductor.csv", "dev,name,batch_size,speedup,abs_latency\ncpu,vit,1,1.5,20\n")
    user.write("runs/inductor_compilation_metrics.csv", "dev,name,batch_size,compile_fx\ncpu,vit,1,3.5\n")
    imported = jitlap.import_files("runs")
    assert [one.status for run in imported.runs for one in run.results] == ["unchecked"] * 2 and len(
        imported.skipped
    ) == 2


def test_a_fault_of_eager_is_not_the_compilers(read):
    (run,) = read("dev,name,batch_size,accuracy\ncpu,a,1,eager_two_runs_differ\ncpu,b,1,eager_fail_to_run\n").runs
    assert [result.status for result in run.results] == ["unchecked", "unsupported"]


def test_hyperfines_memory_counts_only_for_its_first_command(read):
    results = [{"command": name, "mean": 1, "times": [1], "memory_usage_byte": [2e8]} for name in ("large", "true")]
    assert ["peak_memory" in one.metrics for one in read(json.dumps({"results": results})).runs[0].results] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("行列の積", "shift_jis"), ("矩阵乘法", "gbk"), ("умножение матриц", "cp1251"), ("Größe", "cp1252")],
)
def test_an_encoding_is_told_by_content_and_named(read, name, encoding):
    imported = read(f"{HEADER}\n,,{name},latency,1,s\n".encode(encoding))
    assert latencies(imported) == {name: 1} and "--encoding" in imported.notes[0]


def test_the_flag_overrides_that(read):
    saved = f"{HEADER}\n,,ž,latency,1,s\n".encode("iso8859-4")
    assert latencies(read(saved, encoding="iso8859-4")) == {"ž": 1}
    with pytest.raises(jitlap.InputError, match=r"^encoding: 'hex' is unknown"):
        read(saved, encoding="hex")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_character_after_megabytes_of_ascii_is_read_right(read, encoding):
    assert latencies(read((HEADER + "\n" * 3_000_000 + ",,net,latency,1,µs\n").encode(encoding))) == {"net": 1e-6}
