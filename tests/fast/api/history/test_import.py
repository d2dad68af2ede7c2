"""`jitlap import` on folders, archives and stdin, and the formats in command cases."""

import gzip
import io
import json
import shutil
import subprocess
import tarfile
import zipfile

import pytest
import zstandard
from results_files import FILES

import jitlap

LOG, TABLE = FILES["llama.log"][0], FILES["table.csv"][0]
MEMBERS = {"logs/a.txt": LOG.encode(), "../../b.csv": TABLE.encode(), "/notes.md": b"hello"}


def tar(members):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


ARCHIVES = {
    "zip": zipped(MEMBERS),
    "tar": tar(MEMBERS),
    "tar.gz": gzip.compress(tar(MEMBERS)),
    "tar.zst": zstandard.compress(tar(MEMBERS)[:700]) + zstandard.compress(tar(MEMBERS)[700:]),
    "tar.gz in a zip": zipped({"inner": gzip.compress(tar(MEMBERS))}),
    "zip in a tar": tar({"inner": zipped(MEMBERS)}),
}


@pytest.mark.parametrize("kind", ARCHIVES)
def test_an_archive_is_read_without_writing_anything(read, tmp_path, kind):
    around = set(tmp_path.parent.parent.iterdir())
    answer = read(ARCHIVES[kind])
    assert [run.id for run in answer.runs] == [read(text).runs[0].id for text in (LOG, TABLE)]
    assert [one.file.rpartition("/")[2] for one in answer.skipped] == ["notes.md"]
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
    assert not [path for path in set(tmp_path.parent.parent.iterdir()) - around if path.name == "b.csv"]


@pytest.mark.parametrize("kind", ARCHIVES)
def test_an_archive_that_is_cut_off_is_refused(read, kind):
    for size in (600, 1024, 1100) if kind.endswith("tar") else (-3, len(ARCHIVES[kind]) // 2):
        with pytest.raises(jitlap.InputError, match="cannot be unpacked"):
            read(ARCHIVES[kind][:size])


def test_an_archive_past_a_limit_is_refused(read, monkeypatch):
    (huge := tarfile.TarInfo("huge.log")).size = 10**10
    nested = LOG.encode()
    for _ in range(5):
        nested = gzip.compress(nested)
    for content, message in [(gzip.compress(huge.tobuf()), "unpacks beyond the limit"), (nested, "4 layers")]:
        with pytest.raises(jitlap.InputError, match=message):
            read(content)
    monkeypatch.setattr("jitlap.formats.common.files.FREE_GROWTH", 1 << 20)
    for content in (zipped({"a": b"\n" * 10**7}), zstandard.compress(b"a\n" * 10**7)):
        with pytest.raises(jitlap.InputError, match="unpacks beyond the limit"):
            read(content)


def test_a_folder_is_stored_once_and_what_it_skips_is_named(user):
    for name, (text, _) in FILES.items():
        user.write(f"old/deep/{name}", text)
    user.write("old/README", "hello")
    (user.folder / "old" / "loop").symlink_to(".")
    preview = user.jitlap("import", "old", "--dry-run")
    assert "bert[batch=2,seq=64] aitemplate" in preview.out
    assert not (user.folder / ".jitlap").exists()
    first, second = user.jitlap("import", "old"), user.jitlap("import", "old")
    assert (first.status, len(first.json["stored"]), second.json["stored"]) == (0, len(FILES) + 1, [])
    assert first.json["runs"] == preview.json["runs"]
    assert "skipped old/README" in first.out
    assert "skipped old/loop" in first.out
    assert "rack-7" in user.jitlap("show", first.json["stored"][0]).out


def test_one_bad_file_stops_the_import_and_every_fault_is_told(user):
    for name, text in {"good.log": LOG, "cut.json": '{"a": [', "bad.csv": TABLE.replace("1.5", "x")}.items():
        user.write(f"old/{name}", text)
    done = user.jitlap("import", "old", "missing")
    assert (done.status, done.err.count("error: ")) == (2, 3)
    assert not (user.folder / ".jitlap").exists()


@pytest.mark.parametrize("content", [LOG.encode("utf-16"), zipped({"a": LOG})], ids=["text", "zip"])
def test_stdin_is_read_and_json_on_stdout_stands_alone(user, content):
    with user.start("import", "-", "--json", "-", "--commit", "abc", stdin=subprocess.PIPE) as process:
        process.stdin.buffer.write(content)
        (run,) = json.loads(process.communicate()[0])["runs"]
    assert (run["source"]["commit"], run["results"][0]["case"]) == ("abc", "llama tinygrad")


def test_many_samples_reach_the_json_whole(user):
    user.write("long.log", "".join(f"ran model in {number}.50 ms\n" for number in range(70_001)))
    ((result,),) = (run["results"] for run in user.jitlap("import", "long.log").json["runs"])
    assert result["metrics"]["latency"]["samples"] == [[(number + 0.5) / 1000 for number in range(70_001)]]
    assert result["metrics"]["latency"]["value"] == 35.0005


def test_a_run_folder_is_its_record_and_its_logs_are_not_read_again(user):
    user.write("a.log", LOG)
    done = user.run("--command", "cat a.log")
    ab = user.jitlap("ab", "--command", "false")
    shutil.make_archive(user.folder / "runs", "gztar", user.folder / ".jitlap" / "runs")
    answer = user.jitlap("import", "runs.tar.gz", "--db", "other.db").json
    assert (sorted(answer["runs"], key=lambda run: run["kind"]), answer["skipped"]) == ([ab.json, done.json], [])
    assert user.jitlap("import", "runs.tar.gz").json["stored"] == []


def test_sync_names_the_runs_that_it_leaves(user):
    record = user.run("--command", "true").json
    user.write(".jitlap/runs/half/run.json", json.dumps(record | {"id": "half", "finished": None}))
    user.write(".jitlap/runs/broken/run.json", "{")
    done = user.jitlap("sync", "--db", "other.db")
    assert (done.status, done.json["stored"], done.json["unfinished"]) == (3, [record["id"]], ["half"])
    assert "broken/run.json" in done.out


def test_a_file_that_is_no_database_is_left_alone(user):
    done = user.jitlap("import", user.write("a.log", LOG), "--db", "a.log")
    assert (done.status, "not a database" in done.err, (user.folder / "a.log").read_text()) == (3, True, LOG)


def test_an_unknown_kind_of_database_is_refused_before_anything_runs(user):
    assert user.run("--command", "touch ran", "--db", "oracle://host/x").status == 2
    assert not (user.folder / "ran").exists()


def test_a_command_case_takes_a_format_in_place_of_patterns(user):
    for name in FILES:
        user.write(name, FILES[name][0])
    user.write("stale.csv", TABLE)
    user.write(
        "suite.yaml",
        """
cases:
  - {name: one, command: cat gpt2.log, format: tinygrad, skip.latency: 1}
  - {name: many, command: cat ait.log, format: aitemplate, max.latency: 3s}
  - {name: bound, command: cat ait.log, format: aitemplate, max.latency: 1s}
  - {name: noisy, command: "echo starting >&2; cat pytest.json; echo done", format: pytest-benchmark}
  - {name: file, command: "cp hyperfine.csv out-{n}", param.n: 1, format: hyperfine, format_file: "out-{n}"}
  - {name: crash, command: cat hyperfine.json, format: hyperfine}
  - {name: stale, command: "true", format: table, format_file: stale.csv}
  - {name: silent, command: "true", format: tinygrad}
  - {name: slip, command: cat gpt2.log, format: tinygrad, skip.latncy: 1}
""",
    )
    results = {one["settings"]["name"]: one for one in user.run("suite.yaml").results}
    assert (results["one"]["status"], results["one"]["metrics"]["latency"]["samples"]) == ("ok", [[0.012, 0.01]])
    assert results["many"]["metrics"]["unet[batch=2] aitemplate.latency"]["value"] == 0.05
    assert (results["noisy"]["status"], results["noisy"]["metrics"]["latency"]["value"]) == ("unchecked", 0.002)
    assert results["file"]["metrics"]["latency"]["value"] == 1.25
    for name, status, reason in [
        ("bound", "wrong", "sd aitemplate.latency is 2.50 s"),
        ("crash", "failed", "crash: 1 of its 2 runs ended with a signal"),
        ("stale", "failed", "wrote no file stale.csv"),
        ("silent", "failed", "no results in the format tinygrad"),
        ("slip", "failed", "Did you mean 'latency'"),
    ]:
        assert (results[name]["status"], reason in results[name]["reason"]) == (status, True), name


def test_a_mistyped_format_gets_a_suggestion(user):
    assert "Did you mean 'tinygrad'" in user.run("--command", "true", "--set", "format=tinygard").err


def test_ab_judges_a_formats_times_alone(user):
    command = "echo total $MS.0$((RANDOM % 9)) ms, $((RANDOM % 9 + 1)).00 tok/s"
    done = user.jitlap(
        "ab", "--command", command, "--set", "format=tinygrad", "--base", "env.MS=10", "--head", "env.MS=20"
    )
    assert [(row["metric"], row["verdict"]) for row in done.json["comparisons"]] == [("latency", "slower")]
