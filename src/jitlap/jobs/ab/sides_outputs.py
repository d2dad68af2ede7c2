"""Notices when the two sides of a case get the same inputs, and give different outputs."""

from jitlap.analysis.correctness import outputs
from jitlap.analysis.correctness.accuracy import Values, distance, floor_of
from jitlap.measure.partial_result import PartialResult
from jitlap.worker.arrays import ArrayFile, is_float
from jitlap.worker.bundle import WRITTEN, Bundle
from jitlap.worker.precisions import PRECISIONS


def difference(base: PartialResult, head: PartialResult) -> str | None:
    """Each side may be right by its own reference, and the two still compute different things."""
    if not (base.bundle and head.bundle and base.first_outputs and head.first_outputs):
        return None
    bundles, limits = (base.bundle, head.bundle), (_limit(base), _limit(head))
    if any(bundle.reference.unchecked for bundle in bundles) or (
        base.bundle.folder == head.bundle.folder and all(limits)
    ):
        return None
    if len({bundle.quantised and bundle.quantised.scheme for bundle in bundles}) > 1:  # the loss says how far
        return None
    precisions = [bundle.recipe.precision for bundle in bundles]
    rounding = 0 if len(set(precisions)) == 1 else max(map(floor_of, precisions))
    given = list(map(_inputs, bundles))
    if len(given[0]) != len(given[1]) or any(_apart(*pair) > rounding for pair in zip(*given, strict=True)):
        return None
    first, second = outputs.saved(base.bundle, base.first_outputs), outputs.saved(head.bundle, head.first_outputs)
    if first.keys() != second.keys():  # by position, then, and without what only one side writes to
        first, second = (
            {slot: files for slot, files in side.items() if WRITTEN not in slot[1]} for side in (first, second)
        )
        if len(first) != len(second):
            return f"base gives {len(first)} outputs, and head {len(second)}"
        second = dict(zip(first, second.values(), strict=True))
    allowed = sum(
        limit or PRECISIONS[precision].limits.blind for limit, precision in zip(limits, precisions, strict=True)
    )
    for slot, files in first.items():
        for own, other in zip(files, second[slot], strict=False):
            subject = outputs.subject(base.bundle, *slot)
            if own.shape != other.shape:
                return f"{subject} has shape {list(own.shape)} on base, and {list(other.shape)} on head"
            if (apart := distance(other, own)) == float("inf"):
                return f"{subject} has another type or other NaNs on head"
            if is_float(own.dtype) and apart > allowed:
                return f"{subject} differs by a relative {apart:.1e}"
            if not is_float(own.dtype) and apart > (allowed if rounding else 0):
                return f"{subject} differs in {apart:.0%} of its integers" if apart >= 0.01 else f"{subject} differs"
    return None


def _limit(facts: PartialResult) -> float | None:
    """The widest that jitlap derived for its outputs. None if they were not held to one."""
    if facts.check is None or facts.check.accuracy.tolerance is not None or not facts.check.accuracy.outputs:
        return None
    return max(floor_of("fp64"), *(output.limit or 0 for output in facts.check.accuracy.outputs))


def _apart(first: Values, second: Values) -> float:
    return distance(second, first) if is_float(first.dtype) or distance(second, first) == 0 else float("inf")


def _inputs(bundle: Bundle) -> list[ArrayFile]:
    return [ArrayFile(bundle.input_path(stage, index)) for stage in bundle.stages for index in range(len(stage.inputs))]
