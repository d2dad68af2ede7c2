"""Checks what a case generated against what its settings expect."""

import re

from jitlap.analysis.timing import measured
from jitlap.children.child import Fault
from jitlap.record.case import Settings
from jitlap.record.kernels import Capture
from jitlap.record.result import Metric
from jitlap.suite import registry
from jitlap.worker.errors import summarise

_DOING = "checking the kernels"


def are_expected(settings: Settings) -> bool:
    return "expect_kernel" in settings or "forbid_kernel" in settings


def check(settings: Settings, capture: Capture) -> None:
    if not (kernels := capture.kernels):
        cause = "no kernel was captured, so nothing can be said of the kernels"
        if "command" in settings:
            cause += (
                f". Kernels are captured from {registry.backends_that(lambda backend: backend.script_hooks)}, "
                "in a Python that runs without -I, -E or -S. A script that sets PYTHONPATH must keep what was in it"
            )
        raise Fault("failed", cause, "capture", _DOING, symptom="no kernel")
    for pattern in str(settings.get("expect_kernel", "")).splitlines():
        if not any(re.search(pattern, kernel.text, re.MULTILINE) for kernel in kernels):
            cause = f"none of its {len(kernels)} kernels matches {pattern!r}"
            raise Fault("failed", cause, "check", _DOING, symptom=f"expect_kernel={pattern}")
    for pattern in str(settings.get("forbid_kernel", "")).splitlines():
        for kernel in kernels:
            if match := re.search(pattern, kernel.text, re.MULTILINE):
                line = kernel.text.split("\n")[kernel.text.count("\n", 0, match.start())]
                cause = f"the kernel {kernel.name} matches the forbidden {pattern!r}: {summarise(line)[:120]}"
                raise Fault("failed", cause, "check", _DOING, symptom=f"forbid_kernel={pattern}")


def metrics(capture: Capture) -> dict[str, Metric]:
    size = sum(len(kernel.text.encode()) if kernel.size is None else kernel.size for kernel in capture.kernels)
    return measured({"kernel_count": [len(capture.kernels)], "code_size": [size]})
