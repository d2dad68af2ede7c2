"""The data from which static/series.js draws cases over commits."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jitlap.analysis.trends.series import Timeline
from jitlap.api.history.board import Track
from jitlap.dashboard import charts
from jitlap.dashboard.rendering import key
from jitlap.record.changes import STATUS
from jitlap.record.units import scales_of
from jitlap.report import words


def points(timeline: Timeline, subjects: Mapping[str, str]) -> list[list[Any]]:
    """What the series have in common. For each occasion: its place in the order, its commit, its run and its build."""
    ranks = np.zeros(len(timeline.occasions), int)
    ranks[timeline.occasion_of] = timeline.rank
    return [
        [
            rank,
            own.commit,
            subjects.get(own.commit or ""),
            time and f"{time:%Y-%m-%d %H:%M}",
            key(own.run.id),
            own.build,
        ]
        for rank, own in zip(ranks.tolist(), timeline.occasions, strict=True)
        for time in [own.run.time]
    ]


def of_track(timeline: Timeline, track: Track) -> dict[str, Any]:
    """A point goes by the occasion of its first run, so that a link to it outlasts a rerun."""
    measured, subject = timeline.measured, timeline.subjects.all[track.subject]

    def first(rows: Any) -> Any:
        return timeline.occasion_of[timeline.earliest[rows]].tolist()

    metrics = [
        {
            **series.metric._asdict(),
            "scales": scales_of(series.metric.unit),
            "at": first(series.rows),
            "values": charts.rounded(series.values.tolist()),
        }
        for series in track.series
    ]
    changes = [
        {
            "at": first(alert.rows[alert.step.at]),
            "metric": change.metric,
            "verdict": change.verdict,
            "label": f"{words.change(change.ratio) if change.ratio else change.verdict}"
            + (f" {change.state}" if change.state != "open" else ""),
        }
        for alert in track.alerts
        if (change := alert.change).metric != STATUS
    ]
    failures = [[first(row), measured.status_at(row), measured.reasons.get(row)] for row in track.failures]
    about = {"id": track.id, "case": subject.name, "hardware": subject.hardware}
    return about | {"metrics": metrics, "failures": failures, "changes": changes}
