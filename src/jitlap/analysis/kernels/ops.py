"""Turns a profiler's events into the time of each op in one call of the model."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from jitlap.record.kernels import Capture, Op

Key = TypeVar("Key", bound=Hashable)


class Span(NamedTuple):
    """One event, of the launch that is this `node` of the capture."""

    node: int
    start: float | None
    seconds: float
    thread: int


@dataclass(frozen=True)
class ProfileRound:
    """The events of some passes under the profiler."""

    passes: int
    spans: list[Span]


def ops(capture: Capture, rounds: Sequence[ProfileRound], latency: float) -> list[Op]:
    """The slowest first. Shares are of the latency, or of the ops' sum if that is larger."""

    def row(span: Span) -> tuple[str, str | None, str | None, str | None]:
        node = capture.nodes[span.node]
        return node.name, node.shapes, node.layer, node.stage

    rows = _per_pass(rounds, row)
    whole = max(latency, sum(seconds for _, seconds in rows.values()))
    timed_ops = [
        Op(name=name, calls=calls, seconds=seconds, share=seconds / whole, shapes=shapes, layer=layer, stage=stage)
        for (name, shapes, layer, stage), (calls, seconds) in rows.items()
    ]
    return sorted(timed_ops, key=lambda op: -op.seconds)


def node_seconds(rounds: Sequence[ProfileRound]) -> dict[int, float]:
    return {node: seconds for node, (_, seconds) in _per_pass(rounds, lambda span: span.node).items()}


def kernel_seconds(capture: Capture, rounds: Sequence[ProfileRound]) -> dict[int, float]:
    totals = _per_pass(rounds, lambda span: capture.nodes[span.node].kernel)
    return {kernel: seconds for kernel, (_, seconds) in totals.items() if kernel is not None}


def _per_pass(rounds: Sequence[ProfileRound], key: Callable[[Span], Key]) -> dict[Key, tuple[float, float]]:
    """Calls, and the median over the passes of their time, so that one hiccup does not make an op look slow."""
    totals: dict[Key, list[float]] = defaultdict(list)
    counts: Counter[Key] = Counter()
    for round_ in rounds:
        times: dict[Key, list[float]] = defaultdict(list)
        for span in round_.spans:
            times[key(span)].append(span.seconds)
        for name, series in times.items():
            counts[name] += len(series)
            each, is_uneven = divmod(len(series), round_.passes)
            for index in range(round_.passes):
                share = sum(series) / round_.passes if is_uneven else sum(series[index * each : (index + 1) * each])
                totals[name].append(share)
    passes = sum(round_.passes for round_ in rounds)
    return {
        name: (
            count / passes if count % passes else count // passes,
            statistics.median(totals[name]) * len(totals[name]) / passes,
        )
        for name, count in counts.items()
    }
