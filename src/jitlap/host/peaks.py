"""Measures the most that this CPU can compute and read, with a small C program."""

import os
import subprocess
import tempfile
from pathlib import Path

from jitlap.record.kernels import Peaks

_SIZES = [1 << power for power in range(14, 29, 2)]


def of_cpu(threads: int) -> Peaks:
    """Raises `OSError` or `CalledProcessError` without a C compiler."""
    with tempfile.TemporaryDirectory() as folder:
        program, native = (
            Path(folder, "peaks"),
            "-mcpu=native" if os.uname().machine in ("arm64", "aarch64") else "-march=native",
        )
        source = Path(__file__).with_suffix(".c")
        flags = ["-O2", native, "-ffp-contract=fast", "-pthread"]
        subprocess.run(["cc", *flags, "-o", str(program), str(source)], check=True, capture_output=True)
        flops, *rates = map(float, subprocess.check_output([program, *map(str, (threads, *_SIZES))]).split())
    return Peaks(flops={"f32": flops}, bandwidth=list(zip(_SIZES, rates, strict=True)), is_physical=True)
