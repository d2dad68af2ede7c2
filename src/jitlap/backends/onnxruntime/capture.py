"""ONNX Runtime's optimised graph and its profiler's trace."""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from jitlap.backends.common import onnx_file
from jitlap.worker.kernels import Event, Launch, short_type, tensor

_SUFFIX = "_kernel_time"
_TYPES = {"float": "f32", "double": "f64"}


def runs(trace: Path) -> list[list[dict[str, Any]]]:
    """The ops' events in each run. The file is removed."""
    by_run: list[list[dict[str, Any]]] = [[]]
    for event in json.loads(trace.read_text("utf-8", "replace")):
        if event["name"] == "model_run":  # an event is written when it ends
            by_run.append([])
        elif event["name"].endswith(_SUFFIX):
            if event["args"]["op_name"] in ("If", "Loop", "Scan"):  # its time includes its body's
                by_run[-1] = [earlier for earlier in by_run[-1] if earlier["ts"] < event["ts"]]
            by_run[-1].append(event)
    trace.unlink()
    return by_run[:-1]


def events(run: list[dict[str, Any]]) -> list[Event]:
    return [Event(event["name"], event["dur"] / 1e6, event["ts"] / 1e6, event["tid"]) for event in run]


def gpu_events(trace: Path) -> list[Event]:
    """The kernels after the first run, each under its op's name. An op's own event only times the launch."""
    traced = json.loads(trace.read_text("utf-8", "replace"))
    trace.unlink()
    warm = min(event["ts"] + event["dur"] for event in traced if event["name"] == "model_run")
    return [
        Event(event["args"].get("parent_name", event["name"]), event["dur"] / 1e6, event["ts"] / 1e6)
        for event in sorted(traced, key=lambda event: event["ts"])
        if event["cat"] == "Kernel" and event["ts"] >= warm
    ]


def launches(imported: Path, optimised: Path, run: list[dict[str, Any]]) -> list[Launch]:
    """The optimised file lacks the shapes of the values that optimising made. One `run` has them."""
    graph = onnx_file.read(optimised, weights_in=[optimised.parent, imported.parent])
    by_name = {event["name"].removesuffix(_SUFFIX): event for event in run}
    names, unnamed = {op.name for op in graph.ops}, defaultdict(list)
    for name, event in by_name.items():
        if name not in names:
            unnamed[event["args"]["op_name"]].append(event)
    types, keys = dict(graph.types), {}
    for position, op in enumerate(graph.ops):
        others = unnamed[op.kind.rpartition(".")[2]]
        if event := by_name.get(op.name) or (others.pop(0) if others and not op.name else {}):
            keys[position] = event["name"]
            for name, shaped in zip(filter(None, op.outputs), event["args"]["output_type_shape"], strict=False):
                ((kind, shape),) = shaped.items()
                types[name] = tensor(_TYPES.get(kind, short_type(kind)), shape)
    known = {
        name: described for name, described in graph.types.items() if "?" not in described and "..." not in described
    }
    listed = onnx_file.launches(replace(graph, types=types | known), onnx_file.Layers(onnx_file.read(imported)))
    return [replace(launch, key=keys.get(launch.key)) if isinstance(launch.key, int) else launch for launch in listed]
