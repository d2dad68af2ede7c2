"""Threads and options reach each compiler."""

import os

import pytest
from backends import ALL, QUICK

MODEL = ("-w", "zoo.py:mlp", "--set", "param.width=512", "--set", "param.batch=128")


@pytest.mark.parametrize("backend", QUICK)
def test_one_thread_keeps_one_core_busy(regular, backend):
    result = regular.cold.run(*MODEL, "-b", backend, "--set", "threads=1", "--budget", "0.3").ok()
    assert result["settings"]["threads"] == 1
    assert result["processes"][0]["busy_cores"] < 1.3
    assert not any("despite threads" in warning for warning in result["warnings"])


@pytest.mark.parametrize("backend", ALL)
def test_an_unknown_option_fails_instead_of_being_ignored(regular, backend):
    result = regular.run(*MODEL, "-b", backend, "--set", "opt.no-such-thing=1").result()
    assert result["status"] == "failed"
    assert "no-such-thing" in result["reason"]


@pytest.mark.parametrize(
    ("backend", "name", "value"),
    [
        ("eager", "backends.mkldnn.enabled", "false"),
        ("onnxruntime", "graph_optimization_level", "ORT_DISABLE_ALL"),
        ("openvino", "ENABLE_CPU_PINNING", "false"),
        ("jax", "xla_cpu_enable_fast_math", "true"),
        ("iree", "iree-opt-level", "O1"),
    ],
)
def test_an_option_is_passed_on_and_recorded(regular, backend, name, value):
    result = regular.run(*MODEL, "-b", backend, "--set", f"opt.{name}={value}").ok()
    assert result["compiler"]["options"][name] == value
    assert result["case"].endswith(f" opt.{name}={value}")


def test_a_model_that_compiles_during_the_timed_calls_gets_a_warning(user):
    user.write(
        "restless.py",
        """
import sys, torch

class Restless(torch.nn.Module):
    def forward(self, x):
        if "jitlap.worker.session" not in sys.modules:
            return x + 1
        torch._dynamo.reset_code_caches()
        return torch.compile(lambda x: x + 1, backend="eager")(x)

def build():
    return Restless(), (torch.ones(4),)
""",
    )
    result = user.run("-w", "restless.py:build").ok()
    assert result["processes"][0]["recompiles"] >= 5
    assert any("recompiled during the timed calls" in warning for warning in result["warnings"])


def test_more_threads_than_cpus_gets_a_warning(regular):
    result = regular.run("-w", "probe", "--set", f"threads={os.cpu_count() + 1}").ok()
    assert any("CPUs that jitlap may use" in warning for warning in result["warnings"])
