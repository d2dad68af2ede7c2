"""A fault costs one case, and its reason names the stage and the log."""

import pytest
import tiny

DOING = {"build": "while building the model", "compile": "while compiling", "run": "while running the warm-up calls"}


@pytest.mark.parametrize("when", DOING)
@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [
        ("segfault", "failed", "SIGSEGV"),
        ("memory", "out_of_memory", "200 MB"),
        ("exit", "failed", "exited with status 0 and gave no result"),
        ("raise", "failed", "ValueError: the compiler gave up (at numpy_backend.py:"),
    ],
)
def test_the_reason_names_the_stage_the_cause_and_the_log(user, fault, status, cause, when):
    done = user.run(*tiny.breaking(user, fault, when), "--max-memory", "200MB")
    result = done.result()
    assert (result["status"], result["phase"], result["metrics"]) == (status, when, {})
    assert result["reason"].startswith(DOING[when])
    assert cause in result["reason"]
    assert result["reason"].endswith(f"Log: {result['log']}")
    assert result["reason"] in done.out
    assert f"[jitlap] {status}" in user.log(result)
    assert ("in strike" in user.log(result)) == (fault in ("segfault", "raise"))


@pytest.mark.parametrize("when", DOING)
def test_megabytes_of_output_are_cut_in_the_middle(user, when):
    done = user.run(*tiny.breaking(user, "flood", when))
    log = user.log(done.ok())
    assert len(log) < 2_100_000
    assert log.index("first words") < log.index("bytes of output are left out") < log.rindex("last words")
    assert "xxx" not in done.out + done.err


def test_the_cases_after_the_faults_still_run(user):
    done = user.run(*tiny.DENSE, "--set", "opt.fault=segfault,exit,none")
    assert ([result["status"] for result in done.results], done.status) == (["failed", "failed", "ok"], 1)


def test_a_model_that_cannot_be_built_is_tried_once_for_all_cases(user):
    user.write("once.py", "def build():\n    open('tries', 'a').write('x')\n    raise KeyError('no')\n")
    done = user.run("-w", "once.py:build", "-b", "numpy", "--set", "opt.tile=1,2")
    assert [result["status"] for result in done.results] == ["failed", "failed"]
    assert (user.folder / "tries").read_text() == "x"
