"""What a quantised case gets beyond the usual checks."""

import contextlib
import platform
from dataclasses import replace
from pathlib import Path

from jitlap.analysis.timing import measured
from jitlap.children.child import Fault
from jitlap.measure.model.starting import start_worker
from jitlap.measure.model.worker import Worker
from jitlap.measure.partial_result import PartialResult
from jitlap.record.metrics import INTEGER_SHARE
from jitlap.record.result import Quantisation, Result
from jitlap.worker.bundle import LAYERS, Quantised

_SATURATION = (
    "This is likely to be saturation: the weights take all 8 bits, and this CPU has no VNNI, so pairs of products are "
    "added in 16 bits. Quantise with reduce_range"
)


def examine(worker: Worker) -> None:
    """Follows the checks of a case's first process."""
    facts = worker.facts
    if not worker.bundle.quantised or facts.is_examined:
        return
    facts.is_examined = True
    if (
        (worker.bundle.folder / LAYERS).exists()
        and facts.check
        and facts.check.accuracy.outputs
        and not worker.launcher.packed
    ):
        _check_layers(worker)
        facts.is_right_in_layers = True
    try:
        if (share := worker.session.integer_share()) is not None:
            facts.scores[INTEGER_SHARE] = share
    except Fault as fault:  # the case has its figures by now
        facts.notes.append(f"it is not known whether it ran in integers: {fault.message}")


def _check_layers(worker: Worker) -> None:
    """Flips hide a small fault in a deep model. Here each layer gets the reference's activations, so none spreads."""
    whole, launcher = worker.facts, worker.launcher
    assert whole.recipe is not None
    launcher.log.say("checking the model layer by layer")
    facts = PartialResult(whole.holds, recipe=replace(whole.recipe, is_layers=True), artifacts=whole.artifacts)
    try:
        with start_worker(launcher, worker.source, launcher.allowance(), facts, None, "compile") as layered:
            layered.begin_compile()
            layered.finish_compile()
    except Fault as fault:
        whole.recipe, whole.wrong = facts.recipe, facts.wrong  # which `reduce` then cuts
        raise replace(fault, message=f"with each layer given the reference's activations, {fault.message}") from None


def add(result: Result, quantised: Quantised, scores: dict[str, float]) -> None:
    known = quantised.scores | {name: scores[name] for name in scores.keys() & {INTEGER_SHARE}}
    figures = {name.partition(".")[2]: value for name, value in known.items()}
    result.quantisation = Quantisation(scheme=quantised.scheme, form=quantised.form, **figures)
    if result.metrics:
        result.metrics |= measured({name: [value] for name, value in known.items()})
    if (
        result.status == "wrong"
        and result.blame == "compiler"
        and quantised.may_saturate
        and not result.device
        and _lacks_vnni()
    ):
        cause = f"{result.cause}. {_SATURATION}"
        result.reason, result.cause = str(result.reason).replace(str(result.cause), cause), cause


def _lacks_vnni() -> bool:
    with contextlib.suppress(OSError):
        return platform.machine() == "x86_64" and "vnni" not in Path("/proc/cpuinfo").read_text("utf-8")
    return False
