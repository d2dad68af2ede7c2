"""A team's own tests use the fixture `jitlap_assert`."""

import os
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest

THEIRS = """
def test_right(jitlap_assert):
    assert jitlap_assert.correct("dense.onnx", "numpy")["numpy"].status == "ok"

def test_wrong(jitlap_assert):
    jitlap_assert.correct("dense.onnx", "numpy", settings={"opt.fault": "scale"})

def test_absent(jitlap_assert):
    jitlap_assert.correct("dense.onnx", "numpy", settings={"device": "cuda"})

def test_unchecked(jitlap_assert):
    jitlap_assert.correct((), settings={"command": "true"})

def timed(jitlap_assert, base, head):
    script = {"command": "echo took $T ms", "metric.latency": "took {} ms"}
    jitlap_assert.no_slower((), settings=script, base={"env.T": base}, head={"env.T": head}, budget="2s")

def test_faster(jitlap_assert):
    timed(jitlap_assert, "20.000", "10.000")

def test_slower(jitlap_assert):
    timed(jitlap_assert, "10.000", "20.000")

def test_too_coarse(jitlap_assert):
    timed(jitlap_assert, "2", "2")

def test_broken_base(jitlap_assert):
    timed(jitlap_assert, "no", "10.000")
"""


@pytest.fixture(scope="module")
def outcomes(regular):
    regular.write("test_theirs.py", THEIRS)
    command = [sys.executable, "-m", "pytest", "--junit-xml", "out.xml", "test_theirs.py"]
    subprocess.run(command, cwd=regular.folder, env=os.environ | {"JITLAP_DB": "team.db"}, capture_output=True)
    cases = ElementTree.parse(regular.folder / "out.xml").iter("testcase")
    return {case.get("name"): " ".join(f"{part.tag} {part.get('message')}" for part in case) for case in cases}


def test_what_is_right_or_faster_passes(outcomes):
    assert (outcomes["test_right"], outcomes["test_faster"]) == ("", "")


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("wrong", "has a relative error of 2.0e-03"),
        ("absent", "cuda"),
        ("unchecked", "unchecked"),
        ("slower", "+100"),
        ("broken_base", "took {} ms"),
    ],
)
def test_a_failure_has_jitlaps_reason(outcomes, name, said):
    assert outcomes[f"test_{name}"].startswith("failure") and said in outcomes[f"test_{name}"]


def test_the_command_in_a_failure_finds_its_run(outcomes, regular):
    variable, _, job, run, *_ = shlex.split(outcomes["test_wrong"].splitlines()[-1])
    shown = regular.jitlap("show", run, env=dict([variable.split("=")]))
    assert (job, shown.result()["status"]) == ("reduce", "wrong")


def test_a_verdict_that_cannot_be_reached_is_no_pass(outcomes):
    assert outcomes["test_too_coarse"].startswith("skipped jitlap cannot tell")


def test_the_teams_history_gets_nothing(outcomes, regular):
    assert outcomes and not (regular.folder / "team.db").exists()
