"""Describes this machine."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import psutil

from jitlap.host import limits
from jitlap.host.gpus import gpus
from jitlap.host.limits import read_or_empty
from jitlap.record.machine import Machine

_EXTENSIONS = re.compile(
    r"s?sse|avx|amx|fma|f16c|bmi|gfni|asimd|sve|sme|i8mm|bf16|fphp|arm\.FEAT_(DotProd|FP16|BF16|I8MM|SME)"
)


def machine() -> Machine:
    governor = read_or_empty(Path("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")) or None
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


def cpu_features() -> list[str]:
    """The extensions of the instruction set that a compiler may have used."""
    info = _output("sysctl", "hw.optional") if sys.platform == "darwin" else read_or_empty(Path("/proc/cpuinfo"))
    listed = re.search(r"^(?:flags|Features)\s*: (.*)", info, re.MULTILINE)
    names = listed[1].split() if listed else re.findall(r"^hw\.optional\.(\S+): 1$", info, re.MULTILINE)
    return sorted(filter(_EXTENSIONS.match, names))


def _cpu() -> str | None:
    if sys.platform == "darwin":
        return _output("sysctl", "-n", "machdep.cpu.brand_string") or None
    info = read_or_empty(Path("/proc/cpuinfo"))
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
