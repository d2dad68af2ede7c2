"""Takes a sweep through its shapes one by one, and words those that fail."""

import contextlib
from typing import cast

from jitlap.children.child import Fault
from jitlap.drivers.sweep.program import SweepProgram
from jitlap.measure.model import checks
from jitlap.measure.model.checks import Check
from jitlap.measure.model.supervisor import Supervisor
from jitlap.measure.model.worker import Worker
from jitlap.record.metrics import COMPILES, STALL_TIME
from jitlap.record.result import FAILURES, FailingShape, Shape

_MOST_CRASHES = 20
_NAMED = 3


class SweepSupervisor(Supervisor):
    def check_first(self, worker: Worker, counts: list[int] | None) -> None:
        """A shape that kills the worker leaves the rest to another one."""
        bundle, current = worker.bundle, worker
        failing, parts, crashes, untried = list[FailingShape](), list[Check](), 0, 0
        stalls: dict[str, int] = {}
        with contextlib.ExitStack() as replacement:
            for call, shape in enumerate(bundle.reference.calls):
                if current.has_ended:
                    replacement.close()
                    current = replacement.enter_context(worker.another())
                    current.begin_compile()
                    current.await_compile()
                try:
                    added = cast(SweepProgram, current.session.program).add(call, str(current.outputs))
                except Fault as fault:
                    failing.append(FailingShape(shape=shape, status=fault.status, reason=fault.message))
                    crashes += current.has_ended
                    if fault.status in ("timeout", "out_of_memory") or crashes == _MOST_CRASHES:
                        untried = len(bundle.stages) - call - 1
                        break
                    continue
                worker.compile_ns[shape] = added["compile_ns"]
                stalls |= {} if added["stall_ns"] is None else {shape: added["stall_ns"]}
                if added["outputs"]:
                    parts.append(current.check(bundle, added["outputs"], call))
        worker.facts.failing_shapes = failing
        if not failing:
            worker.compile_phases = worker.session.program.compile_phases()
        if bundle.recipe.vary and not worker.facts.shapes:  # a later process may find the compiler's caches warm
            shapes = bundle.recipe.shapes.items()
            worker.facts.shapes = [Shape(name=name, params=own, compiled=name in stalls) for name, own in shapes]
            worker.facts.scores |= {COMPILES: len(stalls)} | (
                {STALL_TIME: sum(stalls.values()) / 1e9} if stalls else {}
            )
        check = checks.joined(bundle, parts) if parts else None
        worker.conclude(bundle, check, _fault(worker, check, "", untried))

    def fault_of(self, worker: Worker, check: Check, preface: str) -> Fault | None:
        return _fault(worker, check, preface, untried=0)


def _fault(worker: Worker, check: Check | None, preface: str, untried: int) -> Fault | None:
    """Adds the wrong shapes to the failing ones. The first failure gives the status: `unsupported` hides none."""
    failing, shapes = worker.facts.failing_shapes, worker.bundle.reference.calls
    if check:
        failing += [FailingShape(shape=shape, status="wrong", reason=why) for shape, why in check.wrong_stages.items()]
        failing.sort(key=lambda failure: shapes.index(failure.shape))
    if not failing:
        return None
    first = next((failure for failure in failing if failure.status in FAILURES), failing[0])
    names = ", ".join(failure.shape for failure in failing[:_NAMED]) + (", ..." if len(failing) > _NAMED else "")
    rest = f", and {untried:,} were not tried" if untried else ""
    message = f"{preface}{len(failing):,} of {len(shapes):,} shapes fail ({names}){rest}. {first.shape}: {first.reason}"
    if first.status == "wrong":
        return Fault("wrong", message, "check")
    return Fault(first.status, message, "compile", symptom="shapes")
