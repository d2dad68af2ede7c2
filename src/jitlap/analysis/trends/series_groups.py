"""Finds the series that were measured together, and the steps of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from jitlap.analysis.trends import change_points
from jitlap.analysis.trends.change_points import ChangePoint
from jitlap.analysis.trends.common_noise import SERIES_A_FACTOR
from jitlap.analysis.trends.levels import Floats, Ints

_FEWEST_POINTS = 4
_FEWEST_MOMENTS = 20  # to tell a suite's common noise from
_OVERLAP = 0.8


@dataclass(frozen=True)
class Scale:
    """Logarithms, or for a series that has a zero or less, shares of its usual size."""

    unit: float | None

    @classmethod
    def of(cls, values: Floats) -> "Scale":
        if values.min() > 0:
            return cls(None)
        return cls(float(np.median(np.abs(values[values != 0]))) if values.any() else 1)

    def to(self, values: Floats) -> Floats:
        return np.log(values) if self.unit is None else np.clip(values, -1e6 * self.unit, 1e6 * self.unit) / self.unit

    def back(self, level: float) -> float:
        return float(np.exp(level) if self.unit is None else round(level, 3) * self.unit)


def steps_of(values: Sequence[Floats], moments: Sequence[Ints], margins: Floats) -> list[list[ChangePoint]]:
    """Each series' steps, at places in its own values."""
    steps: list[list[ChangePoint]] = [[] for _ in values]
    lone: list[int] = []
    for members in _groups(moments):
        axis = np.unique(np.concatenate([moments[index] for index in members]))
        if len(members) < SERIES_A_FACTOR or len(axis) < _FEWEST_MOMENTS:
            lone += members
            continue
        table = np.full((len(members), len(axis)), np.nan)
        columns = [np.searchsorted(axis, moments[index]) for index in members]
        for row, index in enumerate(members):
            table[row, columns[row]] = values[index]
        for index, own, places in zip(members, change_points.together(table, margins[members]), columns, strict=True):
            for step in own:
                at, good, bad = np.searchsorted(places, [step.at, step.good, step.bad]).tolist()
                steps[index].append(replace(step, at=at, good=good, bad=bad))
    for index, own in zip(lone, alone([values[index] for index in lone], margins[lone]), strict=True):
        steps[index] = own
    return steps


def alone(values: Sequence[Floats], margins: Floats) -> list[list[ChangePoint]]:
    """Series of about one length go into one table, only for speed."""
    steps: list[list[ChangePoint]] = [[] for _ in values]
    sizes = np.array([len(series).bit_length() if len(series) >= _FEWEST_POINTS else 0 for series in values], int)
    for members in (np.flatnonzero(sizes == size).tolist() for size in np.unique(sizes[sizes > 0])):
        table = np.full((len(members), max(len(values[index]) for index in members)), np.nan)
        for row, index in enumerate(members):
            table[row, : len(values[index])] = values[index]
        for index, own in zip(members, change_points.alone(table, margins[members]), strict=True):
            steps[index] = own
    return steps


def _groups(moments: Sequence[Ints]) -> Iterator[list[int]]:
    """The longest series that is left, with those whose points are mostly among its own."""
    if not moments:
        return
    lengths = np.array([len(series) for series in moments])
    table = sparse.csr_array((np.ones(lengths.sum()), np.concatenate(moments), np.cumsum([0, *lengths]))).tocsc()
    is_left = lengths >= _FEWEST_POINTS
    for leader in np.argsort(-lengths, kind="stable").tolist():
        if is_left[leader]:
            shared = np.bincount(table[:, moments[leader]].indices, minlength=len(moments))
            members = np.flatnonzero(is_left & (shared >= _OVERLAP * lengths) & (lengths >= lengths[leader] / 10))
            is_left[members] = False
            yield members.tolist()
