"""Faults in a PyTorch model's own code."""

import pytest


@pytest.mark.parametrize("when", ["build", "compile", "run"])
def test_the_reason_gives_the_line_of_the_model_that_raised(regular, when):
    done = regular.run("-w", "faults.py:faulty", "--set", f"param.when={when}")
    result = done.result()
    assert (result["status"], result["phase"], result["blame"]) == ("failed", when, "workload")
    assert "ValueError: the model gave up (at faults.py:" in result["reason"]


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
