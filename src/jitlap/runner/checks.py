"""Judges all the outputs of one pass against a bundle's reference."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from jitlap.analysis.accuracy import Judgement, judge
from jitlap.analysis.tokens import judge_choice
from jitlap.record.result import Accuracy, OutputAccuracy
from jitlap.worker.arrays import ArrayFile, load, stack
from jitlap.worker.bundle import Bundle, output_path
from jitlap.worker.drivers import LOGITS, TOKEN


@dataclass(frozen=True)
class Check:
    accuracy: Accuracy
    problem: str | None  # why the case is wrong
    doubt: str | None  # why it is unchecked
    warnings: list[str]


def check(bundle: Bundle, folder: Path, counts: list[int], tolerance: float | None) -> Check:
    """`counts` is the number of outputs that each call left in `folder`."""
    reference, stages = bundle.reference, {stage.name: stage for stage in bundle.stages}
    accuracy = Accuracy(reference=reference.label, reference_precision=reference.precision, tolerance=tolerance)
    problems, doubts, warnings = [], [], []
    shown: dict[tuple[str, str], OutputAccuracy] = {}
    logits = _judge_logits(bundle, folder, counts, tolerance) if bundle.generates else {}
    for call, (name, count) in enumerate(zip(reference.calls, counts, strict=True)):
        outputs = stages[name].outputs
        where = f" of stage {name}" if len(stages) > 1 else ""
        where += f" in call {call + 1}" if reference.calls.count(name) > 1 else ""
        if count != len(outputs):
            problems.append(f"the number of outputs{where} is {count}, expected {len(outputs)}")
            continue
        for index, output in enumerate(outputs):
            if not bundle.checks(call, output):
                continue
            if bundle.generates and output == TOKEN:
                wanted = [(folder, TOKEN), (folder, LOGITS), (bundle.folder / "reference", LOGITS)]
                judgement = judge_choice(*(load(bundle.output(place, call, key)) for place, key in wanted))
            elif logits and output == LOGITS:
                if call not in logits:
                    continue
                judgement = logits[call]
            else:
                judgement = _judge(bundle, folder, call, index, tolerance)
            subject = ("the output" if output == "output" else f"output {output}") + where
            problems += [f"{subject} {judgement.problem}"] if judgement.problem else []
            doubts += [f"{subject} {judgement.doubt}"] if judgement.doubt else []
            warnings += [f"{subject} {judgement.warning}"] if judgement.warning else []
            # Of an output that many calls give, the record keeps the first wrong one, or else the worst.
            entry, kept = _entry(judgement, output, name, call), shown.get((name, output))
            if kept is None or (kept.passed and (not entry.passed or (entry.error or 0) > (kept.error or 0))):
                shown[name, output] = entry

    if reference.unchecked:
        return Check(accuracy, None, reference.unchecked, [])
    accuracy.outputs = list(shown.values())
    accuracy.error = max((entry.error for entry in accuracy.outputs if entry.error is not None), default=None)
    return Check(accuracy, _first(problems), _first(doubts), [_first(warnings) or ""] if warnings else [])


def departure(bundle: Bundle, folder: Path) -> int | None:
    """The first call in which a language model chose another token than the reference for its first sequence."""
    along = bundle.driver_options["along"]
    others = (call for call, step in enumerate(along) if load(bundle.output(folder, call, TOKEN)).flat[0] != step[0])
    return next(others, None)


def _judge(bundle: Bundle, folder: Path, call: int, index: int, tolerance: float | None) -> Judgement:
    reference = bundle.reference
    return judge(
        ArrayFile(output_path(folder, call, index)),
        ArrayFile(output_path(bundle.folder / "reference", call, index)),
        ArrayFile(output_path(bundle.folder / "eager", call, index)) if reference.has_eager else None,
        bundle.recipe.precision,
        reference.reductions[call][index] if reference.reductions else 1,
        tolerance,
    )


def _judge_logits(bundle: Bundle, folder: Path, counts: list[int], tolerance: float | None) -> dict[int, Judgement]:
    """Judges a whole text's logits as one output, as those of a forward pass over it would be.

    One token's error is a single draw, for eager as for the compiler, because all its logits come from one short
    vector. The judgement goes to the call with the worst element and, if it is a pass, to both stages. There is none
    where the calls' outputs differ in number, shape or type, which judging them one by one reports.
    """
    if set(counts) != {len(bundle.stages[0].outputs)}:
        return {}
    places = [folder, bundle.folder / "reference", *[bundle.folder / "eager"] * bundle.reference.has_eager]
    parts = [[ArrayFile(bundle.output(place, call, LOGITS)) for call in range(len(counts))] for place in places]
    if len({(part.shape, part.dtype) for part in parts[0]}) > 1 or parts[0][0].shape != parts[1][0].shape:
        return {}
    got, expected, *eager = (stack(one, folder / f"logits-{index}.npy") for index, one in enumerate(parts))
    longest = max((call[bundle.stages[0].outputs.index(LOGITS)] for call in bundle.reference.reductions), default=1)
    whole = judge(got, expected, next(iter(eager), None), bundle.recipe.precision, longest, tolerance)
    worst = whole.worst_index[0] if whole.worst_index else 0
    return {worst: whole} | ({} if whole.problem else {int(not worst): replace(whole, warning=None, doubt=None)})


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
