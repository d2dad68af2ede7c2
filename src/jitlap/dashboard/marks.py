"""The small drawings that stand in tables. Each says by its shape and its words what it also says by colour."""

import functools
import math
from collections.abc import Iterable

import numpy as np
from markupsafe import Markup

from jitlap.analysis.trends.levels import Floats
from jitlap.record.comparison import Comparison, Mean
from jitlap.record.result import FAILURES

_SIGNS = {"slower": "▲", "faster": "▼", "changed": "≠", "same": "=", "unsure": "?", "quiet": "◌", "suspected": "?"}
_GOOD = ("ok", "compiled", "captured", "faster", "fixed", "active", "good")
_BAD = (*FAILURES, "slower", "changed", "broken", "bad")
_PLAIN = ("same", "accepted", "retired", "unsupported", "unchecked")
_SPARK_POINTS, _SPARK_WIDTH, _SPARK_HEIGHT = 48, 120, 28
_WIDEST_CHANGE = 20


@functools.cache
def badge(word: str) -> Markup:
    tone = "good" if word in _GOOD else "bad" if word in _BAD else "plain" if word in _PLAIN else "warn"
    sign = _SIGNS.get(word) or {"good": "✓", "bad": "✕", "plain": "–", "warn": "!"}[tone]
    html = Markup('<span class="badge {}"><i aria-hidden="true">{}</i> {}</span>')
    return html.format(tone, sign, word.replace("_", " "))


def sparkline(values: Floats, step: int | None = None) -> Markup:
    """With a `step`, it shows the points around that, and marks it."""
    if step is not None:
        start = max(0, step - _SPARK_POINTS // 2)
        values, step = values[start : start + _SPARK_POINTS], step - start
    elif (size := len(values) // _SPARK_POINTS) > 1:
        values = np.median(values[len(values) % size :].reshape(-1, size), axis=1)
    if len(values) < 2:
        return Markup("")
    low, high = float(values.min()), float(values.max())
    reach = max(high - low, 0.1 * abs(high), 1e-300)  # so that noise does not look like a change
    xs = np.linspace(2, _SPARK_WIDTH - 2, len(values))
    ys = _SPARK_HEIGHT / 2 - (values - (low + high) / 2) / reach * (_SPARK_HEIGHT - 6)
    points = " ".join(f"{x:.0f},{y:.1f}" for x, y in zip(xs.tolist(), ys.tolist(), strict=True))
    mark = "" if step is None else f'<circle cx="{xs[step]:.0f}" cy="{ys[step]:.1f}" r="2.5"/>'
    box = f"0 0 {_SPARK_WIDTH} {_SPARK_HEIGHT}"
    return Markup(f'<svg class="spark" viewBox="{box}" aria-hidden="true"><polyline points="{points}"/>{mark}</svg>')


class Forest:
    """One logarithmic axis for all the intervals of an A/B. What lies beyond it ends in an arrow."""

    def __init__(self, rows: Iterable[Comparison]) -> None:
        ends: list[float | None] = []
        for row in rows:
            ends.append(1 + 2.5 * row.margin)
            if row.primary:
                ends += [row.ratio, row.low, row.high]
        widest = max((abs(math.log(end)) for end in ends if end and end > 0), default=0.05)
        self.end = min(math.exp(1.1 * widest), _WIDEST_CHANGE)

    def row(self, row: Comparison | Mean) -> Markup:
        margin = self._at(1 + row.margin) - 50 if isinstance(row, Comparison) else 0
        parts = [f'<rect x="{50 - margin:.1f}%" width="{2 * margin:.1f}%" height="100%"/>']
        parts.append('<line class="zero" x1="50%" x2="50%" y2="100%"/>')
        if row.low and row.high:
            parts.append(f'<line x1="{self._at(row.low):.1f}%" x2="{self._at(row.high):.1f}%" y1="50%" y2="50%"/>')
            if row.low < 1 / self.end:
                parts.append('<text x="0" y="50%">◂</text>')
            if row.high > self.end:
                parts.append('<text x="100%" y="50%" text-anchor="end">▸</text>')
        if row.ratio:
            parts.append(f'<circle cx="{self._at(row.ratio):.1f}%" cy="50%" r="4"/>')
        tone = {"slower": "bad", "faster": "good"}.get(getattr(row, "verdict", ""), "plain")
        return Markup(f'<svg class="forest {tone}" aria-hidden="true">{"".join(parts)}</svg>')

    def _at(self, ratio: float) -> float:
        return min(max(50 + 50 * math.log(max(ratio, 1e-9)) / math.log(self.end), 2), 98)
