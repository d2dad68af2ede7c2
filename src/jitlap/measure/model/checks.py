"""Judges all the outputs of one pass against a bundle's reference."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path

from jitlap.analysis.correctness.accuracy import Judgement
from jitlap.analysis.correctness.outputs import of_stage, subject
from jitlap.measure.model.supervisor import supervisor_for
from jitlap.record.result import Accuracy, OutputAccuracy
from jitlap.worker.bundle import Bundle

_QUANTISED = "the file quantises, and jitlap cannot evaluate it to see how far roundings flip. A tolerance sets a limit"


@dataclass(frozen=True)
class Check:
    accuracy: Accuracy
    problem: str | None  # why the case is wrong
    doubt: str | None  # why it is unchecked
    warnings: list[str]
    wrong_stages: dict[str, str] = field(default_factory=dict)  # the first problem of each


def check(bundle: Bundle, folder: Path, counts: list[int], tolerance: float | None, only: int | None = None) -> Check:
    """`counts` is the number of outputs that each call left in `folder`, or `only` that one."""
    reference, stages = bundle.reference, {stage.name: stage for stage in bundle.stages}
    accuracy = Accuracy(reference=reference.label, reference_precision=reference.precision, tolerance=tolerance)
    accuracy.not_varied = bundle.not_varied
    if unchecked := reference.unchecked or (reference.quantises and tolerance is None and _QUANTISED):
        return Check(accuracy, None, unchecked, [])
    problems, doubts, warnings = [], [], []
    shown: dict[tuple[str, str], OutputAccuracy] = {}
    judge_output = supervisor_for(bundle).judge_of(bundle, folder, counts, tolerance)
    wrong_stages: dict[str, str] = {}
    for call, count in zip(range(len(reference.calls)) if only is None else [only], counts, strict=True):
        name = reference.calls[call]
        outputs = stages[name].outputs
        when = f" in call {call + 1}" if reference.calls.count(name) > 1 else ""
        if count != len(outputs):
            where = of_stage(bundle, name)
            problems.append(f"the number of outputs{where}{when} is {count}, expected {len(outputs)}")
            wrong_stages.setdefault(name, problems[-1])
            continue
        for index, output in enumerate(outputs):
            if not bundle.checks(call, output) or (judgement := judge_output(call, index, output)) is None:
                continue
            named = subject(bundle, name, output) + when
            if judgement.problem:
                problems.append(f"{named} {judgement.problem}")
                wrong_stages.setdefault(name, problems[-1])
            doubts += [f"{named} {judgement.doubt}"] if judgement.doubt else []
            warnings += [f"{named} {judgement.warning}"] if judgement.warning else []
            # Of an output that many calls give, the record keeps the first wrong one, or else the worst.
            entry, kept = _entry(judgement, output, name, call), shown.get((name, output))
            if kept is None or (kept.passed and (not entry.passed or (entry.error or 0) > (kept.error or 0))):
                shown[name, output] = entry

    _fill(accuracy, list(shown.values()), bundle)
    doubt = reference.doubt or _first(doubts)
    return Check(accuracy, _first(problems), doubt, [_first(warnings) or ""] if warnings else [], wrong_stages)


def worse(earlier: Check, later: Check) -> Check:
    """The one with the larger error, and with the doubts of both."""
    if later.problem:
        return later
    kept = later if (later.accuracy.error or 0) > (earlier.accuracy.error or 0) else earlier
    accuracy = kept.accuracy.model_copy(update={"reference": earlier.accuracy.reference})  # which names `expected`
    doubt, warnings = earlier.doubt or later.doubt, earlier.warnings or later.warnings
    return replace(kept, accuracy=accuracy, doubt=doubt, warnings=warnings)


def caveats(bundle: Bundle, graph: str) -> list[str]:
    """Notes on what a backend that takes this kind of graph is not checked on, or not given."""
    notes = []
    if bundle.not_varied is None:
        notes.append("its pack has one set of inputs, so none was varied. Pack it again to check a second set")
    elif bundle.not_varied and not bundle.reference.unchecked:
        notes.append(f"no second valid value was found for {_some(bundle.not_varied)}, so that was not varied")
    if graph != "module" and (views := [name for stage in bundle.stages for name in stage.views]):
        notes.append(f"an exported graph takes no views, so it gets a dense copy of {_some(views)}, made untimed")
    return notes


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def joined(bundle: Bundle, parts: list[Check]) -> Check:
    """The checks of single calls as one."""
    accuracy = parts[0].accuracy.model_copy()
    _fill(accuracy, [entry for part in parts for entry in part.accuracy.outputs], bundle)
    return Check(
        accuracy,
        _first([part.problem for part in parts if part.problem]),
        _first(list(dict.fromkeys(part.doubt for part in parts if part.doubt))),
        [warning for part in parts for warning in part.warnings][:1],
        {stage: problem for part in parts for stage, problem in part.wrong_stages.items()},
    )


def _fill(accuracy: Accuracy, entries: list[OutputAccuracy], bundle: Bundle) -> None:
    """Where the stages are shapes, the record keeps the wrong ones and the worst one."""
    worst = max(
        (entry for entry in entries if entry.error is not None), key=lambda entry: entry.error or 0, default=None
    )
    accuracy.error = worst.error if worst else None
    keeps_all = not bundle.traits.stages_are_shapes
    accuracy.outputs = [entry for entry in entries if keeps_all or not entry.passed or entry is worst]


def _first(messages: list[str]) -> str | None:
    if not messages:
        return None
    return messages[0] + (f" (and {len(messages) - 1} more)" if len(messages) > 1 else "")


def _entry(judgement: Judgement, name: str, stage: str, call: int) -> OutputAccuracy:
    figures = ("error", "limit", "eager_error", "worst", "worst_limit")
    values = {key: getattr(judgement, key) for key in figures}
    return OutputAccuracy(
        name=name,
        stage=stage,
        call=call,
        passed=judgement.problem is None,
        worst_index=None if judgement.worst_index is None else list(judgement.worst_index),
        **{key: value if value is not None and math.isfinite(value) else None for key, value in values.items()},
    )
