"""Captures what the sides of a case generate, and compares it."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from jitlap.analysis.kernels import kernel_diff
from jitlap.analysis.kernels.kernel_diff import Seconds
from jitlap.measure.context import RunContext
from jitlap.measure.trial import Ended
from jitlap.record.case import Case
from jitlap.record.kernels import Capture, Difference, Explanation
from jitlap.record.result import RAN, Result
from jitlap.store.run_folder import artifacts_of, shown
from jitlap.worker.protocol import Lengthy

_UNCOUNTED = "launches are counted within each compiled program, and not by how often the script runs it"
_SUFFIXES = {"c": "c", "python": "py", "ir": "ir"}
_RECOMPILES = 3  # two sides that toss a coin for one kernel then look steady and unlike once in 128 times


@dataclass
class CapturedSide:
    """One side. It has a capture even if its outputs were wrong, since its kernels may show why."""

    result: Result
    capture: Capture | None
    again: Callable[[], "CapturedSide"] | None = None  # compiles it afresh

    def varies(self) -> bool:
        """Whether it differs from itself. Only a compiler that autotunes is asked."""
        if self.capture is None:
            return False
        again, self.again = self.again, None
        if again and self.capture.autotunes:
            repeats = (again().capture for _ in range(_RECOMPILES))
            self.capture.varies = any(
                not repeat or kernel_diff.difference(self.capture, repeat).changes for repeat in repeats
            )
        return self.capture.varies


def take(context: RunContext, case: Case, log: Path, on_step: Callable[[str], None]) -> CapturedSide:
    def again() -> CapturedSide:
        return take(
            context, case, log.with_suffix(".again.log"), lambda _: on_step(Lengthy("compiling again, as it autotunes"))
        )

    with context.trial(case, log, on_step, timed=False) as trial:
        timed = []
        with contextlib.suppress(Ended):
            trial.equip(context.builds)
            timed = [trial.capture()]
        capture = trial.facts.capture
        result = trial.result(timed)
        if trial.is_command:
            result.notes.append(_UNCOUNTED)
        return CapturedSide(result, capture if capture and capture.kernels else None, again)


def contrast(base: CapturedSide, head: CapturedSide, times: tuple[Seconds, Seconds] | None = None) -> Explanation:
    sides = {"base": base, "head": head}
    if base.capture is None or head.capture is None:
        return Explanation(verdict="broken", reason=faults(sides))
    difference = kernel_diff.difference(base.capture, head.capture, times)
    if difference.changes and (unsteady := next((name for name, side in sides.items() if side.varies()), None)):
        kernel_diff.excuse(difference, unsteady)
    difference.reason = "; ".join(filter(None, [faults(sides), difference.reason])) or None
    return difference


def keep_sources(difference: Difference, log: Path) -> None:
    """Writes each changed kernel as its compiler made it, since a diff may respell the base's variables."""
    for change in difference.changes:
        paths = {}
        for side, kernel in change.kernels.items():
            name = f"{change.rank}-{re.sub(r'[^A-Za-z0-9_.-]', '_', kernel.name)[:80]}"
            (path := artifacts_of(log) / side / f"{name}.{_SUFFIXES.get(kernel.language, 'txt')}").parent.mkdir(
                parents=True, exist_ok=True
            )
            path.write_text(kernel.text + "\n", "utf-8", "replace")
            paths[side] = shown(path)
        change.base_source, change.head_source, change.kernels = paths.get("base"), paths.get("head"), {}


def faults(sides: dict[str, CapturedSide]) -> str:
    """One that both sides share is told once."""
    by_cause: dict[str, str] = {}
    for name, result in ((name, side.result) for name, side in sides.items() if side.result.status not in RAN):
        cause = str(result.cause or result.reason)
        by_cause[cause] = f"{'each side' if cause in by_cause else name} is {result.status}: {result.reason}"
    return "; ".join(by_cause.values())
