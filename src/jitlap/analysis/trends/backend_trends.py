"""Follows the totals of a table of compilers back in time. docs/dashboard.md has the method."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jitlap.analysis.trends.levels import Floats, Ints
from jitlap.record.board import Standings
from jitlap.record.metrics import costs
from jitlap.worker.clock import LATENCY

PASS_RATE, SPEED_UP = "pass_rate", "speed_up"


class Readings(NamedTuple):
    """One figure of one case. `moments` rise."""

    moments: Ints
    values: Floats

    def at(self, moments: Ints) -> Floats:
        """The newest value up to each moment, or NaN before the first."""
        values: Floats = np.append(self.values, np.nan)[np.searchsorted(self.moments, moments, "right") - 1]
        return values


def trends(
    table: Standings, cases: Mapping[str, Mapping[str, Readings]], moments: Ints
) -> dict[str, dict[str, Floats]]:
    """By figure and by backend. Each of `cases` has its metrics, and under `PASS_RATE` a 1 wherever it passed."""

    def figures(backend: str, name: str, every: bool = False) -> Floats:
        """A row for each workload that counts."""
        contests = [own for own in table.workloads if backend in own.backends and (every or own.in_means)]
        readings = [cases[contest.backends[backend].case].get(name) for contest in contests]
        rows = [own.at(moments) if own else np.full(len(moments), np.nan) for own in readings]
        return np.array(rows).reshape(-1, len(moments))

    lines: dict[str, dict[str, Floats]] = {name: {} for name in (PASS_RATE, SPEED_UP, *(own.name for own in costs()))}
    for backend in table.backends:
        lines[PASS_RATE][backend.name] = rate = _mean(figures(backend.name, PASS_RATE, every=True))
        if not backend.passed:
            continue
        tables = {spec.name: figures(backend.name, spec.name) for spec in costs()}
        with np.errstate(divide="ignore", invalid="ignore"):
            tables[SPEED_UP] = figures(table.baseline, LATENCY) / figures(backend.name, LATENCY)
        for name, values in tables.items():
            if len(values) and (values[:, -1] > 0).all():
                lines[name][backend.name] = np.where(rate > 0, _chained(values), np.nan)
    return {name: own for name, own in lines.items() if own}


def _mean(table: Floats) -> Floats:
    """Of each column's known values."""
    with np.errstate(invalid="ignore"):
        means: Floats = np.nansum(table, axis=0) / np.isfinite(table).sum(axis=0)
    return means


def _chained(values: Floats) -> Floats:
    """The newest geometric mean, taken back link by link, so that a workload which joins makes no step."""
    logs = np.log(np.where(values > 0, values, np.nan))
    links = _mean(np.diff(logs, axis=1))
    means: Floats = np.exp(logs[:, -1].mean() - np.append(np.cumsum(links[::-1])[::-1], 0))
    return means
