"""Reads the workflows of `jitlap init --github`, and runs their steps."""

import os
import re
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

INIT = ("init", "--github", "--requirement", "@ git+https://example.com/jitlap")


def workflow(user, name):
    return YAML(typ="safe").load(user.folder / f".github/workflows/jitlap-{name}.yml")


def play(job, told, definition, name):
    """Runs a job's shell steps as the runner would, and gives the exit status of each that has a name."""
    own, statuses = definition["jobs"][name], {}
    for step in (step for step in own["steps"] if "run" in step):
        given = definition.get("env", {}) | own.get("env", {}) | step.get("env", {})
        variables = {key: re.sub(r"\$\{\{.*\}\}", "", value) for key, value in given.items()}
        variables |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"} | told
        variables |= {"RUNNER_TEMP": str(job.folder.parent), "GITHUB_OUTPUT": str(job.folder.parent / "output")}
        done = subprocess.run(["bash", "-e", "-c", step["run"]], cwd=job.folder, env=os.environ | variables)
        statuses[step.get("name")] = done.returncode
    return list(statuses.values())
