"""Judges a language model's logits and tokens, and keeps its text."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from jitlap.analysis.correctness.accuracy import Judgement, judge
from jitlap.drivers.generate import LOGITS, TOKEN
from jitlap.drivers.generate.program import GenerateProgram
from jitlap.drivers.generate.tokens import judge_choice
from jitlap.measure.model.checks import Check
from jitlap.measure.model.supervisor import OutputJudge, Supervisor
from jitlap.measure.model.worker import Worker
from jitlap.worker.arrays import ArrayFile, load, stack
from jitlap.worker.bundle import Bundle

if TYPE_CHECKING:
    from jitlap.drivers.generate.preparer import GeneratePreparer


class GenerateSupervisor(Supervisor):
    def judge_of(self, bundle: Bundle, folder: Path, counts: list[int], tolerance: float | None) -> OutputJudge:
        plain = super().judge_of(bundle, folder, counts, tolerance)
        logits = _judge_logits(bundle, folder, counts, tolerance)

        def judge_output(call: int, index: int, output: str) -> Judgement | None:
            if output == TOKEN:
                wanted = [(folder, TOKEN), (folder, LOGITS), (bundle.tensors / "reference", LOGITS)]
                return judge_choice(*(load(bundle.output(place, call, key)) for place, key in wanted))
            return logits.get(call) if logits and output == LOGITS else plain(call, index, output)

        return judge_output

    def keep(self, worker: Worker, check: Check) -> None:
        if check.problem:
            return
        bundle, facts = worker.bundle, worker.facts
        if (call := _departure(bundle, worker.outputs)) is None:
            facts.text = bundle.text
            return
        tie = "" if bundle.quantised else " a near tie,"
        facts.notes.append(f"at token {call + 1},{tie} the text leaves that of transformers in fp32")
        if not worker.launcher.packed:  # whose machine may have nothing to spell the tokens with
            tokens = cast(GenerateProgram, worker.session.program).text()
            with worker.source.preparer(worker.launcher, bundle) as preparer:
                facts.text = cast("GeneratePreparer", preparer).spell(str(bundle.folder), tokens)

    def work(self, bundle: Bundle) -> dict[str, float]:
        return {"tokens_per_second": len(bundle.driver_options["along"][0]), "weight_bandwidth": bundle.weight_bytes}


def _departure(bundle: Bundle, folder: Path) -> int | None:
    """The first call in which the model chose another token than the reference for its first sequence."""
    along = bundle.driver_options["along"]
    others = (call for call, step in enumerate(along) if load(bundle.output(folder, call, TOKEN)).flat[0] != step[0])
    return next(others, None)


def _judge_logits(bundle: Bundle, folder: Path, counts: list[int], tolerance: float | None) -> dict[int, Judgement]:
    """Judges a whole text's logits as one output, as those of a forward pass over it would be.

    One token's error is a single draw, for eager as for the compiler, because all its logits come from one short
    vector. The judgement goes to the call with the worst element and, if it is a pass, to both stages. There is none
    where the calls' outputs differ in number, shape or type, which judging them one by one reports.
    """
    if set(counts) != {len(bundle.stages[0].outputs)}:
        return {}
    places = [folder, bundle.tensors / "reference"]
    if bundle.reference.has_eager:
        places.append(bundle.eager)
    parts = [[ArrayFile(bundle.output(place, call, LOGITS)) for call in range(len(counts))] for place in places]
    if len({(part.shape, part.dtype) for part in parts[0]}) > 1 or parts[0][0].shape != parts[1][0].shape:
        return {}
    got, expected, *eager = (stack(files, folder / f"logits-{index}.npy") for index, files in enumerate(parts))
    longest = max((call[bundle.stages[0].outputs.index(LOGITS)] for call in bundle.reference.reductions), default=1)
    whole = judge(got, expected, next(iter(eager), None), bundle.rule, longest, tolerance)
    worst = whole.worst_index[0] if whole.worst_index else 0
    return {worst: whole} | ({} if whole.problem else {int(not worst): replace(whole, warning=None, doubt=None)})
