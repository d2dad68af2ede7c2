"""Describes this machine, and the git checkout in the working directory."""

import contextlib
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import psutil

from jitlap.record.machine import Machine, Source
from jitlap.runner import limits
from jitlap.runner.gpus import gpus
from jitlap.suite import git

_PULL_REQUESTS = [
    ("GITHUB_HEAD_REF", "GITHUB_BASE_REF"),
    ("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME"),
]
_PUSHES = [("GITHUB_REF_NAME", "GITHUB_SHA"), ("CI_COMMIT_BRANCH", "CI_COMMIT_SHA")]


def machine() -> Machine:
    governor = None
    with contextlib.suppress(OSError):
        governor = Path("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor").read_text().strip()
    return Machine(
        host=platform.node(),
        cpu=_cpu(),
        architecture=platform.machine(),
        cores=psutil.cpu_count(logical=False),
        logical_cores=psutil.cpu_count(),
        usable_cores=limits.usable_cores(),
        governor=governor,
        memory=limits.total_memory(),
        os=_os(),
        gpus=gpus(),
        load_average=round(os.getloadavg()[0], 2),
    )


def source() -> Source:
    """Untracked files do not make a checkout dirty, since builds and results usually leave some."""
    status = git.ask("status", "--porcelain=v2", "--branch", "--untracked-files=no")
    fields = dict(re.findall(r"^# branch\.(oid|head) (?!\()(.*)$", status, re.MULTILINE))
    dirty = any(not line.startswith("#") for line in status.splitlines())
    return Source(commit=fields.get("oid"), branch=fields.get("head") or _ci_branch(fields.get("oid")), dirty=dirty)


def _ci_branch(commit: str | None) -> str | None:
    """CI services check out with no branch. A fork's pull request may come from a branch that is called main too."""
    told = os.environ
    if told.get("JITLAP_BRANCH") or commit is None:
        return told.get("JITLAP_BRANCH") or None
    for source, target in _PULL_REQUESTS:
        if name := told.get(source):
            return f"pull/{name}" if name == told.get(target) else name
    return next((told.get(name) or None for name, at in _PUSHES if told.get(at) == commit), None)


def _cpu() -> str | None:
    if sys.platform == "darwin":
        return _output("sysctl", "-n", "machdep.cpu.brand_string") or None
    info = ""
    with contextlib.suppress(OSError):
        info = Path("/proc/cpuinfo").read_text(errors="replace")
    # On Arm, only lscpu knows the name behind the part number.
    match = re.search(r"^model name\s*: (.+)$", info, re.MULTILINE)
    match = match or re.search(r"^\s*Model name:\s*(.+)$", _output("lscpu"), re.MULTILINE)
    return " ".join(match[1].split()) if match else platform.processor() or None


def _os() -> str:
    if sys.platform == "darwin":
        return f"macOS {platform.mac_ver()[0]}"
    kernel = f"{platform.system()} {platform.release()}"
    try:
        return f"{platform.freedesktop_os_release()['PRETTY_NAME']}, {kernel}"
    except OSError:
        return kernel


def _output(*command: str) -> str:
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=60, env=os.environ | {"LC_ALL": "C"}
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.strip() if done.returncode == 0 else ""
