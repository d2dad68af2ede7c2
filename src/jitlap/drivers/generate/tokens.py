"""Judges the tokens that a language model chose, given that its logits are right."""

import numpy as np

from jitlap.analysis.correctness.accuracy import Judgement
from jitlap.worker.arrays import Array, widen

_FP32_TIE = 1e-4


def judge_choice(chosen: Array, logits: Array, reference: Array) -> Judgement:
    """A token other than the reference's best is right only if the error of the logits can explain it."""
    rows, size = reference.shape
    if chosen.shape != (rows, 1) or chosen.dtype.kind not in "iu":
        return Judgement(problem=f"is {chosen.dtype}{list(chosen.shape)}, expected integers of shape {[rows, 1]}")
    if logits.shape != reference.shape:  # which is reported of the logits
        return Judgement()
    for row, (token, own, exact) in enumerate(zip(chosen[:, 0].tolist(), widen(logits), widen(reference), strict=True)):
        # The best logit may have come out too low, and the chosen one too high.
        if not 0 <= token < size or exact.max() - exact[token] > 2 * np.abs(own - exact).max():
            problem = f"is {token}, but the largest logit is that of {int(exact.argmax())}"
            return Judgement(problem=problem, worst_index=(row, 0))
    return Judgement(error=0.0, limit=0.0)


def is_best(token: int, reference: Array) -> bool:
    """Whether a run in fp32 could take this token for the best of one row of logits."""
    return bool(reference.max() - reference[token] <= _FP32_TIE * np.abs(reference).max())
