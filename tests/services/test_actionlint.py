"""The workflows of `jitlap init --github`, as actionlint and shellcheck see them."""

import subprocess

import pytest
from servers import program
from workflows import INIT


@pytest.mark.needs("git")
@pytest.mark.needs("shellcheck")
@pytest.mark.parametrize(
    "flags", [(), ("it's a suite.yaml", "--runner", "self-hosted,gpu", "--no-replay", "--pages", "--tag", "[it's]")]
)
def test_the_workflows_pass_actionlint(user, flags):
    user.commit("start")
    assert user.jitlap(*INIT, *flags).status == 0
    linted = subprocess.run([program("actionlint")], cwd=user.folder, capture_output=True, text=True)
    assert (linted.returncode, linted.stdout) == (0, "")
