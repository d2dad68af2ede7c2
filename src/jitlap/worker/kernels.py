"""What an adapter tells of the code that its compiler generated, and of the time spent in it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

SMALL = 16
"""The most elements of a constant that is written out. A larger one is a weight."""
UNKNOWN = "unknown"
"""The kind of a launch whose code cannot be told. With one, two captures are never called the same."""


@dataclass
class Launch:
    """One run of a kernel. Its `text` must hold no path, address or serial number."""

    name: str
    text: str = ""
    kind: str = "kernel"  # or `library` for a call into one, or `input` or `output` for the model's own
    language: str = "plain"  # `c`, `python` or `ir`, if its variables may be renamed
    inputs: list[int] = field(default_factory=list)  # the earlier launches whose results it reads
    shapes: str | None = None  # as `f32[8,64] -> f32[8]`
    layer: str | None = None
    detail: str = ""  # what else tells this launch from others of the kernel, such as an offset or a weight's digest
    key: Hashable = None  # that of its events
    work: float | None = None  # its operations. By default, the elements of its largest tensor
    size: int | None = None  # the bytes of its machine code


@dataclass
class Event:
    """The launch with the same `key`, as the profiler saw it."""

    key: Hashable
    seconds: float
    start: float | None = None  # in seconds, on any one clock
    thread: int = 0


@dataclass(frozen=True)
class Call:
    """Calls one stage with `inputs`, and waits for it."""

    run: Callable[[], Any]
    inputs: Sequence[Any]

    def __call__(self, times: int = 1) -> None:
        for _ in range(times):
            self.run()


class Flow:
    """Gives each launch its inputs, from the names of what it reads and writes."""

    def __init__(self) -> None:
        self.launches: list[Launch] = []
        self._writers: dict[Hashable, list[int]] = {}

    def __contains__(self, value: Hashable) -> bool:
        return value in self._writers

    def add(self, launch: Launch, reads: Iterable[Hashable], writes: Iterable[Hashable]) -> None:
        launch.inputs = self._sources(reads)
        self._writers |= {value: [len(self.launches)] for value in writes}
        self.launches.append(launch)

    def alias(self, value: Hashable, sources: Iterable[Hashable]) -> None:
        self._writers[value] = list(dict.fromkeys(self._sources(sources)))

    def returning(self, values: Iterable[Hashable], detail: str = "") -> list[Launch]:
        """The launches, ending with the model's outputs."""
        self.add(Launch("outputs", kind="output", detail=detail), values, [])
        return self.launches

    def _sources(self, values: Iterable[Hashable]) -> list[int]:
        return [index for value in values for index in self._writers.get(value, ())]


def short_type(name: str) -> str:
    """`float32` as `f32`."""
    return re.sub(r"^(b?)(f)loat(?=\d)|^(u)int(?=\d)|^(i)nt(?=\d)", lambda match: "".join(match.groups("")), name)


def tensor(dtype: object, shape: Iterable[object]) -> str:
    return f"{dtype}[{','.join(map(str, shape))}]"


def signature(inputs: Iterable[str], outputs: Iterable[str]) -> str:
    return f"{', '.join(inputs)} -> {', '.join(outputs)}".strip()


class Collection:
    """Gathers launches into the JSON of a capture, with each distinct kernel once."""

    def __init__(self) -> None:
        self.kernels: list[dict[str, Any]] = []
        self.nodes: list[dict[str, Any]] = []
        self.nodes_of: dict[str | None, dict[Hashable, list[int]]] = {}  # by stage and key
        self._indices: dict[tuple[str, str], int] = {}

    def add(self, launches: Sequence[Launch], stage: str | None = None, calls: int = 1) -> None:
        """`calls` is how often one pass runs them."""
        start = len(self.nodes)
        for launch in launches:
            if launch.key is not None:
                self.nodes_of.setdefault(stage, {}).setdefault(launch.key, []).append(len(self.nodes))
            described = {"name": launch.name, "layer": launch.layer or None, "shapes": launch.shapes or None}
            index = None if launch.kind in ("input", "output") else self._count(launch, described, calls)
            inputs = [start + index for index in launch.inputs]
            self.nodes.append({**described, "kernel": index, "inputs": inputs, "stage": stage, "detail": launch.detail})

    def _count(self, launch: Launch, described: dict[str, Any], calls: int) -> int:
        text = launch.text.strip("\n") or launch.name
        index = self._indices.setdefault((launch.kind, text), len(self.kernels))
        if index == len(self.kernels):
            work = _largest(launch.shapes or "") if launch.work is None else launch.work
            own = {"text": text, "kind": launch.kind, "language": launch.language, "work": work, "size": launch.size}
            self.kernels.append({**described, **own, "launches": 0})
        self.kernels[index]["launches"] += calls
        return index


def _largest(shapes: str) -> int:
    return max((math.prod(map(int, dims.split(","))) for dims in re.findall(r"\[(\d+(?:,\d+)*)\]", shapes)), default=0)
