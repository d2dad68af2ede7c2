"""Splits a metric's change into parts that add up to it."""

from collections.abc import Mapping, Sequence

from jitlap.record.comparison import Account, Comparison, Part, Sides
from jitlap.record.kernels import Explanation
from jitlap.record.metrics import COMPILE_TIME, PEAK_MEMORY
from jitlap.record.result import Result
from jitlap.worker.clock import LATENCY

Split = Mapping[str, float]

_OUTSIDE = "outside kernels"
_MOST_FUNCTIONS = 6
_NOTICEABLE = 0.005  # of the latency


def of_phases(sides: Sides, row: Comparison) -> Account | None:
    """For the metrics that a result itself splits."""
    splits = [_phases(result, row.metric) for result in sides.results.values()]
    return Account(metric=row.metric, parts=_parts(sides, row, splits)) if all(splits) else None


def of_latency(
    sides: Sides, rows: Sequence[Comparison], kernels: Explanation, latencies: Sequence[float], hosts: Sequence[Split]
) -> Account:
    """`latencies` are those beside the profiles, which give the shares. If only a stage or the tail has moved,
    the whole latency has no change to split."""
    whole = next(row for row in rows if row.metric == LATENCY)
    moved = next(row for row in rows if row.verdict in ("slower", "faster"))
    changed = (
        sum(change.base_seconds or 0 for change in kernels.changes),
        sum(change.head_seconds or 0 for change in kernels.changes),
    )
    unchanged = kernels.base_unchanged_seconds or 0, kernels.head_unchanged_seconds or 0
    splits = [
        {"changed kernels": edited, "unchanged kernels": kept, _OUTSIDE: max(latency - edited - kept, 0)}
        for edited, kept, latency in zip(changed, unchanged, latencies, strict=True)
    ]
    parts = _parts(sides, whole, splits) if moved is whole else []
    outside = next((part for part in parts if part.name == _OUTSIDE), None)
    sign = 1 if (outside.head > outside.base if outside else moved.verdict == "slower") else -1
    least = _NOTICEABLE * sides.base.metrics[LATENCY].value
    functions = [part for part in _parts(sides, whole, hosts) if sign * (part.head - part.base) > least]
    functions.sort(key=lambda part: sign * (part.base - part.head))
    matters = outside is None or abs(outside.head - outside.base) > least
    return Account(metric=moved.metric, parts=parts, host=functions[:_MOST_FUNCTIONS] if matters else [])


def _phases(result: Result, metric: str) -> Split:
    if metric == COMPILE_TIME:
        return {phase.name: phase.seconds for phase in result.compile_phases}
    return {phase.name: phase.bytes for phase in result.memory_phases} if metric == PEAK_MEMORY else {}


def _parts(sides: Sides, row: Comparison, splits: Sequence[Split]) -> list[Part]:
    """Each side's split is scaled to the level that the verdict gives it."""
    level = sides.base.metrics[row.metric].value
    base, head = (
        {name: own * whole / (sum(split.values()) or 1) for name, own in split.items()}
        for split, whole in zip(splits, (level, level * (row.ratio or 1)), strict=True)
    )
    parts = (Part(name=name, base=base.get(name, 0), head=head.get(name, 0)) for name in base | head)
    return [part for part in parts if part.base or part.head]
