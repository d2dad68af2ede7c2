"""Takes a sweep through its shapes one by one, and words those that fail."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from jitlap.children.child import Child, Fault
from jitlap.measure.model import checks
from jitlap.measure.model.checks import Check
from jitlap.record.result import FAILURES, FailingShape
from jitlap.worker.bundle import Bundle

_MOST_CRASHES = 20
_NAMED = 3


@dataclass
class Tried:
    compile_ns: dict[str, int] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    failing: list[FailingShape] = field(default_factory=list)  # without the wrong ones, which `checks` have
    untried: int = 0


def try_shapes(
    bundle: Bundle, child: Child, again: Callable[[], contextlib.AbstractContextManager[Child]], tolerance: float | None
) -> Tried:
    """A shape that kills the worker leaves the rest to one that `again` starts."""
    tried, crashes = Tried(), 0
    with contextlib.ExitStack() as replacement:
        for call, shape in enumerate(bundle.reference.calls):
            if child.process.status is not None:
                replacement.close()
                child = replacement.enter_context(again())
            folder = outputs_of(child)
            try:
                answer = child.ask("shape", call=call, outputs=str(folder))
            except Fault as fault:
                tried.failing.append(FailingShape(shape=shape, status=fault.status, reason=fault.message))
                crashes += child.process.status is not None
                if fault.status in ("timeout", "out_of_memory") or crashes == _MOST_CRASHES:
                    tried.untried = len(bundle.stages) - call - 1
                    break
                continue
            tried.compile_ns[shape] = answer["compile_ns"]
            tried.checks += [checks.check(bundle, folder, answer["outputs"], tolerance, call)] * bool(answer["outputs"])
    return tried


def outputs_of(child: Child) -> Path:
    return child.process.scratch / "jitlap-outputs"


def fault_of(failing: list[FailingShape], total: int, untried: int, preface: str) -> Fault:
    """It takes the status of the first real failure, so an `unsupported` shape hides none."""
    first = next((one for one in failing if one.status in FAILURES), failing[0])
    names = ", ".join(one.shape for one in failing[:_NAMED]) + (", ..." if len(failing) > _NAMED else "")
    rest = f", and {untried:,} were not tried" if untried else ""
    message = f"{preface}{len(failing):,} of {total:,} shapes fail ({names}){rest}. {first.shape}: {first.reason}"
    return Fault(first.status, message, "check" if first.status == "wrong" else "compile", symptom="shapes")
