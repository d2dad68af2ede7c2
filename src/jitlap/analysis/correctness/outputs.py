"""Judges one output of one call against what a bundle holds for it."""

import functools
from pathlib import Path

import numpy as np

from jitlap.analysis.correctness import ties
from jitlap.analysis.correctness.accuracy import Judgement, judge
from jitlap.worker.arrays import ArrayFile, is_float, load, narrow, widen
from jitlap.worker.bundle import GRADIENT, WRITTEN, Bundle, output_path
from jitlap.worker.driver import find_driver


def judge_output(bundle: Bundle, path: Path, call: int, index: int, tolerance: float | None = None) -> Judgement:
    reference = bundle.reference
    paths = [path, output_path(bundle.tensors / "reference", call, index)]
    if reference.has_eager:
        paths.append(output_path(bundle.eager, call, index))
    plain = functools.partial(
        judge,
        precision="fp64" if reference.precision == "fp64" and not reference.has_eager else bundle.rule,
        reduction=reference.reductions[call][index] if reference.reductions else 1,
        tolerance=tolerance,
        is_gradient=_is_gradient(bundle, bundle.stage_of(call).outputs[index]),
    )
    got, right, *eager = map(ArrayFile, paths)
    if before := find_driver(bundle.driver).start_of(bundle, call, bundle.stage_of(call).outputs[index]):
        start = load(before)
        if (got.shape, got.dtype) == (start.shape, start.dtype):
            moved, rightly, *eagerly = (load(path) - start for path in paths)
            return plain(moved, rightly, next(iter(eagerly), None))
    if (offset := reference.offsets.get(bundle.stage_of(call).outputs[index])) and is_float(got.dtype):
        lifted, rightly, *eagerly = (narrow(widen(load(own.path)) + offset, own.dtype) for own in (got, right, *eager))
        return plain(lifted, rightly, next(iter(eagerly), None))
    if (stored := ties_path(bundle, call, index)).exists():
        yardstick = load(eager[0].path) if eager else None
        return ties.judge(dict(np.load(stored)), load(got.path), load(right.path), yardstick, plain)
    return plain(got, right, next(iter(eager), None))


def _is_gradient(bundle: Bundle, output: str) -> bool:
    return bundle.recipe.trains and output.startswith(f"{GRADIENT}.")


def ties_path(bundle: Bundle, call: int, index: int) -> Path:
    return output_path(bundle.tensors / "ties", call, index).with_suffix(".npz")


def of_stage(bundle: Bundle, stage: str) -> str:
    """The words that say which stage is meant, where a sentence needs them."""
    return f" of stage {stage}" if len(bundle.stages) > 1 and not bundle.traits.stages_are_shapes else ""


def subject(bundle: Bundle, stage: str, output: str) -> str:
    """How a sentence names an output."""
    where = of_stage(bundle, stage)
    if output.startswith(WRITTEN):
        return f"the value written to {output.removeprefix(WRITTEN)}{where}"
    if _is_gradient(bundle, output):
        return f"the gradient of {output.partition('.')[2]}{where}"
    kind = "the update of" if find_driver(bundle.driver).start_of(bundle, 0, output) else "output"
    return ("the output" if output == "output" else f"{kind} {output}") + where


def saved(bundle: Bundle, folder: Path) -> dict[tuple[str, str], list[ArrayFile]]:
    """What a pass left in `folder`, by stage and output, in the order of the calls."""
    stages, files = {stage.name: stage for stage in bundle.stages}, dict[tuple[str, str], list[ArrayFile]]()
    for call, stage in enumerate(bundle.reference.calls):
        for index, name in enumerate(stages[stage].outputs):
            if (path := output_path(folder, call, index)).exists():
                files.setdefault((stage, name), []).append(ArrayFile(path))
    return files
