"""The Trace Event Format, which Perfetto and chrome://tracing open."""

import json
from typing import Any

from jitlap.analysis.kernels.ops import ProfileRound
from jitlap.record.kernels import Capture


def trace(case: str, capture: Capture, sitting: ProfileRound) -> str:
    """Events with no start of their own are laid end to end."""
    origin = min((span.start for span in sitting.spans if span.start is not None), default=0)
    events: list[dict[str, Any]] = [{"ph": "M", "name": "process_name", "pid": 1, "args": {"name": case}}]
    threads: dict[int, int] = {}
    ends: dict[int, int] = {}
    for span in sorted(sitting.spans, key=lambda span: span.start or 0):
        thread = threads.setdefault(span.thread, len(threads) + 1)
        # Viewers drop a slice that overlaps the last one, as a profiler's rounding can make it do.
        start = max(ends.get(thread, 0), 0 if span.start is None else round((span.start - origin) * 1e9))
        ends[thread] = start + round(span.seconds * 1e9) + 1
        node = capture.nodes[span.node]
        details = {"layer": node.layer, "shapes": node.shapes, "stage": node.stage}
        times = {"ts": start / 1e3, "dur": round(span.seconds * 1e9) / 1e3}
        arguments = {key: value for key, value in details.items() if value}
        events.append({"ph": "X", "name": node.name, "cat": "op", "pid": 1, "tid": thread, **times, "args": arguments})
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ns"})
