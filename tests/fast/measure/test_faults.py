"""A fault costs one case, and its reason names the stage and the log."""

import pytest

SUITE = """
matrix:
  workload: faults.py:faulty
  param.fault: [segfault, memory, exit, raise, flood]
  param.when: [build, compile, run]
cases:
  - workload: probe
"""
DOING = {"build": "while building the model", "compile": "while compiling", "run": "while running the warm-up calls"}


@pytest.fixture(scope="module")
def done(regular):
    return regular.run(regular.write("suite.yaml", SUITE), "--max-memory", "700MB")


@pytest.mark.parametrize("when", DOING)
@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [
        ("segfault", "failed", "SIGSEGV"),
        ("memory", "out_of_memory", "700 MB"),
        ("exit", "failed", "exited with status 0 and gave no result"),
        ("raise", "failed", "ValueError: the model gave up (at faults.py:"),
    ],
)
def test_the_reason_names_the_stage_the_cause_and_the_log(regular, done, fault, status, cause, when):
    result = done.result(f"fault={fault},when={when}")
    assert (result["status"], result["phase"], result["metrics"]) == (status, when, {})
    assert result["reason"].startswith(DOING[when])
    assert cause in result["reason"]
    assert result["reason"].endswith(f"Log: {result['log']}")
    assert result["reason"] in done.out
    assert f"[jitlap] {status}" in regular.log(result)


def test_the_log_of_a_segfault_has_the_python_stack(regular, done):
    assert "in strike" in regular.log(done.result("fault=segfault,when=run"))


@pytest.mark.parametrize("when", DOING)
def test_megabytes_of_output_are_cut_in_the_middle(regular, done, when):
    log = regular.log(done.ok(f"fault=flood,when={when}"))
    assert len(log) < 2_100_000
    assert log.index("first words") < log.index("bytes of output are left out") < log.rindex("last words")
    assert "xxx" not in done.out + done.err


def test_the_cases_after_the_faults_still_run(done):
    assert done.ok("probe") == done.results[-1]
    assert done.status == 1


@pytest.mark.parametrize("when", ["build", "run"])
def test_a_hang_times_out_and_the_log_shows_where(user, when):
    result = user.run(
        "-w", "faults.py:faulty", "--set", "param.fault=hang", "--set", f"param.when={when}", "--set", "timeout=12"
    ).result()
    assert result["status"] == "timeout"
    assert result["reason"].startswith(DOING[when])
    assert "in strike" in user.log(result)


def test_a_model_that_cannot_be_built_is_tried_once_for_all_backends(user):
    user.write("once.py", "def build():\n    open('tries', 'a').write('x')\n    raise KeyError('no')\n")
    done = user.run("-w", "once.py:build", "-b", "onnxruntime,openvino")
    assert [result["status"] for result in done.results] == ["failed", "failed"]
    assert (user.folder / "tries").read_text() == "x"


def test_a_model_that_cannot_be_exported_still_runs_in_eager_mode(user):
    user.write(
        "branchy.py",
        """
import torch

class Branchy(torch.nn.Module):
    def forward(self, x):
        return x + 1 if x.sum() > 0 else x - 1

def build():
    return Branchy(), (torch.ones(4),)
""",
    )
    done = user.run("-w", "branchy.py:build", "-b", "jax,eager")
    assert done.result("jax")["reason"].startswith("while exporting the model to StableHLO")
    assert done.ok("eager")["metrics"]["latency"]["value"] > 0
