"""The record of a run, and how it is printed."""

import json
import os
import pty
import statistics
from datetime import datetime

import pytest
import tiny

import jitlap

QUICK = (*tiny.DENSE, "--set", "opt.pause=0.001")


@pytest.mark.needs("git")
def test_the_record_has_the_machine_the_commit_and_raw_samples_by_process(user):
    commit = user.commit("start", {"notes.txt": "one"})
    status = user.git("status", "--porcelain")
    done = user.run(*QUICK, "--processes", "3", "--json", "-")
    record = json.loads(done.out)
    assert record["format"] == 1
    assert datetime.fromisoformat(record["started"]) < datetime.fromisoformat(record["finished"])
    assert record["source"] == {"commit": commit, "branch": "main", "dirty": False}
    assert all(record["machine"][key] for key in ("cpu", "cores", "memory", "os"))
    (result,) = record["results"]
    latency = result["metrics"]["latency"]
    assert (len(latency["samples"]), latency["unit"], latency["better"]) == (3, "s", "lower")
    assert latency["value"] == statistics.median(x for process in latency["samples"] for x in process)
    assert len(result["processes"]) == len(result["metrics"]["compile_time"]["samples"]) == 3
    assert json.loads((user.folder / ".jitlap" / "runs" / record["id"] / "run.json").read_bytes()) == record
    assert user.git("status", "--porcelain") == status

    user.write("notes.txt", "two")
    assert user.run("--command", "true").json["source"]["dirty"]


def test_show_prints_the_same_table_from_an_id_or_a_file(user):
    done = user.run(*QUICK, "--set", "opt.tile=0,4")
    user.write("copy.json", json.dumps(done.json))
    assert user.jitlap("show", done.json["id"]).out == user.jitlap("show", "copy.json").out == done.out


def test_a_record_from_a_newer_jitlap_is_refused(user):
    user.write("future.json", '{"format": 99}')
    done = user.jitlap("show", "future.json")
    assert done.status == 2
    assert "Upgrade jitlap" in done.err


@pytest.mark.parametrize(("ci", "is_live"), [("", True), ("true", False)])
def test_progress_is_live_on_a_terminal_and_plain_in_ci(user, ci, is_live):
    ours, theirs = pty.openpty()
    with user.start("run", "--command", "sleep 0.3", env={"CI": ci, "TERM": "xterm"}, stderr=theirs):
        os.close(theirs)
        shown = b""
        try:
            while data := os.read(ours, 4096):
                shown += data
        except OSError:  # how Linux reports that the other end is closed
            pass
    os.close(ours)
    assert b"[1/1] " in shown
    assert (b"\x1b[2K" in shown) == is_live


def test_the_python_function_does_what_the_command_does(user, monkeypatch):
    monkeypatch.chdir(user.folder)
    steps = []
    run = jitlap.run(
        workloads="dense.onnx", backends="numpy", settings={"param.batch": [1, 2]}, budget=0.05, progress=steps.append
    )
    assert [result.status for result in run.results] == ["ok", "ok"]
    assert [step.result for step in steps if step.result] == run.results
    assert jitlap.load_run(run.id) == run
    assert run.exit_status() == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-w resnet5", "Did you mean 'resnet50'?"),
        ("-w bert -b onxruntime", "Did you mean 'onnxruntime'?"),
        ("-w bert --set batch=2", "Did you mean 'param.batch'?"),
        ("-w bert --set param.seq=0", "from 1 up"),
        ("-w zoo.py:mlpp", "Did you mean 'mlp'?"),
        ("-w bert -k vit", "no case has 'vit'"),
        ("-w bert --processes 0", "--processes is 0"),
        ("-w bert --budget soon", "not a time"),
        ("-w bert --json zoo.py/out.json", "cannot be written"),
        ("-b eager", "no workload is chosen"),
        ("absent.yaml", "absent.yaml: cannot be read"),
    ],
)
def test_bad_input_runs_nothing(user, arguments, message):
    done = user.run(*arguments.split())
    assert done.status == 2
    assert message in done.err
    assert not (user.folder / ".jitlap").exists()
