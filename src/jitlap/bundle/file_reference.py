"""What the workloads that are graphs in files share."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from jitlap.analysis.correctness import outputs
from jitlap.bundle import given, references, rounding
from jitlap.bundle.given import TensorKey, UserTensors
from jitlap.bundle.quantised import loss
from jitlap.bundle.references import Oracle
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.bundle import Bundle, Recipe
from jitlap.worker.errors import Failed, Unsupported, describe
from jitlap.worker.protocol import Announce

RANDOM = "the file draws random numbers, so no output is the right one. Pass the noise in as an input"


def require_precision(own: str | None, recipe: Recipe, kind: str) -> None:
    if (own := own or recipe.precision) != (recipe.quantise or recipe.precision):
        raise Unsupported(f"{kind} file runs at its own precision, and this one's is {own}. Set precision to that")


def save_inputs(bundle: Bundle, seeded: Sequence[Array], tensors: UserTensors, own: dict[TensorKey, Array]) -> None:
    """The user's `own` tensors take the places of seeded ones, whose shapes and types they must fit."""
    (stage,) = bundle.stages
    for index, (name, array) in enumerate(zip(stage.inputs, map(arrays.tag, seeded), strict=True)):
        if (original := own.get((stage.name, name))) is not None:
            if original.shape != array.shape:
                raise tensors.misshapen(name, original, array.shape)
            if rounding.is_destroyed(original, array := tensors.typed(name, original, array.dtype)):
                references.doubt(bundle, rounding.complaint(name, original, array))
        arrays.save(bundle.input_path(stage, index), array)
    if own and (rest := [name for name in stage.inputs if (stage.name, name) not in own]):
        names = ", ".join(rest[:5]) + (", ..." if len(rest) > 5 else "")
        bundle.notes.append(f"{tensors.source} lacks {names}, so seeded values stand in")


def complete(bundle: Bundle, own: Callable[[], Oracle], announce: Announce, fp64_bytes: int) -> None:
    """Adds the references: those of the file's `own` oracle, unless the user names a model for that."""
    if bundle.recipe.reference is None:
        references.complete(bundle, own())
    else:
        import torch

        from jitlap.bundle.original import Original
        from jitlap.bundle.pytorch.reference import ModuleOracle

        torch.set_grad_enabled(False)
        with tempfile.TemporaryDirectory() as scratch:
            named = ModuleOracle(Original(bundle, None, Path(scratch)), announce, fp64_bytes)
            references.complete(bundle, own() if bundle.quantised else named)
            if bundle.quantised:  # then it is the float model
                named.attempt(bundle, folder := Path(scratch, "float"))
                bundle.quantised = replace(bundle.quantised, scores=loss.of_outputs(bundle, folder))
    for (_, name), (output, *_) in outputs.saved(bundle, bundle.folder / "reference").items():
        floats = arrays.chunks(output) if arrays.is_float(output.dtype) else ()
        if nans := sum(int(np.isnan(arrays.widen(chunk)).sum()) for chunk in floats):
            count = f"{nans:,} of {int(np.prod(output.shape)):,}"
            bundle.warnings.append(f"on these inputs, {name!r} is NaN in {count} elements, so its check says little")


def invalid_inputs(bundle: Bundle, error: Exception) -> Failed:
    said, tensors = describe(error)["message"], given.inputs(bundle.recipe)
    if len(tensors.tensors) >= len(bundle.stages[0].inputs):
        return Failed(
            f"the file does not run on the inputs of {tensors.source or 'its own'}. Check them. It says: {said}"
        )
    return Failed(
        f"the seeded inputs are not valid for this file. Give real ones with --set inputs=FILE. It says: {said}"
    )
