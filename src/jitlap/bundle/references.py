"""What every kind of workload goes through, from its first outputs to the references of both sets of inputs."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np

from jitlap.analysis.correctness import outputs, vacuity
from jitlap.analysis.correctness.accuracy import ceiling_of, distance, floor_of
from jitlap.analysis.correctness.vacuity import Lineage
from jitlap.bundle import given, held_out
from jitlap.bundle.given import TensorKey
from jitlap.bundle.gradients import yardstick
from jitlap.worker import arrays
from jitlap.worker.arrays import Array, ArrayFile
from jitlap.worker.bundle import Bundle, output_path
from jitlap.worker.precisions import PRECISION_OF_DTYPE

_MOST_DECIMALS = 6


class Oracle(Protocol):
    """Knows a workload's right outputs."""

    def attempt(self, bundle: Bundle, folder: Path) -> list[str]:
        """Saves a pass at the case's precision, and gives the stage of each call. Raises on invalid inputs."""

    def refer(self, bundle: Bundle) -> dict[TensorKey, Lineage]:
        """With that pass in `eager/`, fills `reference/` and brings `bundle.reference` up to date."""


def complete(
    bundle: Bundle,
    oracle: Oracle,
    vary: Callable[[Bundle, held_out.Attempt], None] = held_out.add,
    may_flip: Callable[[], bool] = lambda: True,
) -> None:
    """`may_flip` is asked of a training step once it has its inputs: whether a rounding may make a gradient jump."""
    calls = oracle.attempt(bundle, bundle.folder / "eager")
    bundle.reference = replace(bundle.reference, calls=calls)
    if bundle.reference.unchecked:
        held_out.drop(bundle)
    else:
        vary(bundle, oracle.attempt)
    has_gradients = bundle.recipe.trains and not bundle.reference.unchecked
    flips = has_gradients and may_flip()

    def refer(own: Bundle) -> dict[TensorKey, Lineage]:
        lineages = oracle.refer(own)
        if has_gradients:
            own.reference = replace(own.reference, offsets=yardstick.offsets(own))
        if flips:
            yardstick.allow_for_flips(own, oracle.attempt)
        return lineages

    lineages = refer(bundle)
    if bundle.held_out:
        refer(second := bundle.on_held_out())
        bundle.held_out = replace(bundle.held_out, reference=second.reference)
    _expect(bundle)
    _doubt_if_vacuous(bundle, lineages)


def complete_layers(bundle: Bundle, oracle: Oracle) -> None:
    """For the bundle in `layers/`, which has one set of inputs."""
    oracle.attempt(bundle, bundle.folder / "eager")
    oracle.refer(bundle)
    bundle.write()


def adopt(bundle: Bundle) -> None:
    """Makes the pass at the case's precision the reference, which then has no yardstick."""
    shutil.rmtree(bundle.tensors / "reference", ignore_errors=True)
    (bundle.tensors / "eager").rename(bundle.tensors / "reference")
    bundle.reference = replace(bundle.reference, has_eager=False)


def doubt(bundle: Bundle, why: str | None) -> None:
    bundle.reference = replace(bundle.reference, doubt=bundle.reference.doubt or why)


def _doubt_if_vacuous(bundle: Bundle, lineages: dict[TensorKey, Lineage]) -> None:
    first = outputs.saved(bundle, bundle.folder / "reference")
    second = outputs.saved(other := bundle.on_held_out(), other.tensors / "reference") if bundle.held_out else {}
    flaws, named, has_expected = {}, {}, bool(given.expected(bundle.recipe).tensors)
    for slot, files in first.items():
        name = outputs.subject(bundle, *slot) + (f" of {slot[0]}" if bundle.traits.stages_are_shapes else "")
        named[name] = lineages.get(slot, Lineage(is_squashed=True))
        # The user may expect an output that no input moves, such as a shape. With no work behind it, it hides none.
        others = [] if has_expected and not named[name].work else second.get(slot, [])
        flaws[name] = vacuity.flaw(files, others, named[name], bundle.recipe.precision)
    if why := vacuity.doubt(flaws, named):
        is_seeded = bundle.recipe.file_kind and bundle.stages[0].inputs and not given.inputs(bundle.recipe).tensors
        advice = ". Seeded inputs may not suit this file: give real ones with inputs=FILE" if is_seeded else ""
        doubt(bundle, why + advice)


def _expect(bundle: Bundle) -> None:
    """Outputs that bear out the reference leave it in place, as it is the more exact. Others replace it."""
    expected, stages = given.expected(bundle.recipe), {stage.name: stage for stage in bundle.stages}
    slots = [(stage.name, name) for stage in bundle.stages for name in stage.outputs]
    for (stage, name), tensor in expected.assign(slots, "output").items():
        call = max(call for call, called in enumerate(bundle.reference.calls) if called == stage)
        index = stages[stage].outputs.index(name)
        right, eager = (output_path(bundle.folder / kind, call, index) for kind in ("reference", "eager"))
        dtype = ArrayFile(eager if bundle.reference.has_eager else right).dtype
        arrays.save(scratch := bundle.folder / "expected.npy", typed := expected.typed(name, tensor, dtype))
        if bundle.recipe.file_kind:  # ONNX says how ties are broken
            outputs.ties_path(bundle, call, index).unlink(missing_ok=True)
        apart = distance(typed, own := arrays.load(right))
        if outputs.judge_output(bundle, scratch, call, index).problem and apart > _coarseness(tensor):
            outputs.ties_path(bundle, call, index).unlink(missing_ok=True)
            arrays.save(right, expected.typed(name, tensor, own.dtype))
            if bundle.reference.has_eager:
                arrays.save(eager, _moved(arrays.load(eager), own, typed))
            if bundle.recipe.file_kind and apart > ceiling_of("fp32"):
                held_out.drop(bundle)  # no evaluator can be trusted on other inputs either
        scratch.unlink()
    if expected.tensors:
        bundle.reference = replace(bundle.reference, source=f"{expected.source} and {bundle.reference.source}")


def _coarseness(tensor: Array) -> float:
    """The relative error that its type, or its few decimals, explain."""
    if not arrays.is_float(tensor.dtype):
        return 0
    values = arrays.widen(tensor)
    if tensor.size > 1 and (arrays.narrow(values.round(_MOST_DECIMALS - 1), tensor.dtype) == tensor).all():
        return ceiling_of("fp32")
    precision = PRECISION_OF_DTYPE.get(arrays.dtype_name(tensor.dtype))
    return floor_of(precision) if precision else 0


def _moved(eager: Array, reference: Array, expected: Array) -> Array:
    """Eager's error, around the expected values. It stays the yardstick of what the precision allows."""
    if eager.shape != expected.shape or not arrays.is_float(eager.dtype):
        return expected
    with np.errstate(invalid="ignore"):
        error = np.nan_to_num(arrays.widen(eager) - reference, nan=0, posinf=0, neginf=0)
    return arrays.narrow(arrays.widen(expected) + error, eager.dtype)
