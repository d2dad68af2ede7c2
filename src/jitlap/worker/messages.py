"""What the runner and a worker send each other. Each travels as JSON."""

from __future__ import annotations

from typing import Any, TypedDict

from jitlap.worker.clock import Samples


class SetupMessage(TypedDict):
    """A backend's `Setup`, with its paths as text."""

    device: str
    precision: str
    threads: int
    options: dict[str, Any]
    scratch: str
    store: str | None
    target: str | None
    captures: bool
    profiles: bool
    shard: int
    packed_by: str | None


class Wanted(TypedDict):
    """What a bundle must hold for a backend."""

    graph: str
    export: str  # the graph with its variant, as in `stablehlo-cuda`
    files: list[str]
    framework: str
    packs: bool


class CompilerMessage(TypedDict):
    name: str
    version: str | None
    location: str | None
    c_compiler: str | None
    python: str
    interpreter: str
    options: dict[str, Any]


class Started(TypedDict):
    wanted: Wanted
    is_compiler: bool
    compiler: CompilerMessage
    device: dict[str, Any] | None  # the fields of a `Device`
    pid: int


class Compiled(TypedDict):
    outputs: list[int] | None  # the number of each call's, if the first pass was made
    compile_ns: dict[str, int]
    phases: dict[str, float]  # seconds, which add up to those
    compiler: CompilerMessage
    autotunes: bool
    notes: list[str]
    unchecked: str | None


class Turn(TypedDict):
    """A block of passes."""

    samples: Samples
    untimed: list[int]  # the nanoseconds of the passes before those
    wait: float  # the time that its threads queued for a CPU, over the time of the passes
    delay: int  # the nanoseconds that other programs kept it from a CPU
    cpu: int | None  # where it ended
    probe: tuple[str, float] | None  # of that CPU's crowding, if it was asked for


class ProfiledTurn(TypedDict):
    turn: Turn
    events: list[tuple[int, float | None, float, int]]  # each one's node, start, seconds and thread


class Report(TypedDict):
    """The conditions under which the passes were timed."""

    warm_up_calls: int
    steady: bool
    wall_s: float
    cpu_s: float
    cpus: list[int] | None
    recompiles: int
    peak_memory: int
    memory_phases: dict[str, float]  # bytes, which add up to that
    device_memory: int | None
    warnings: list[str]
    notes: list[str]


class Launches(TypedDict):
    """The fields of a `Capture`, which validates them."""

    kernels: list[Any]
    nodes: list[Any]


class Captured(Launches):
    autotunes: bool


class ImportedGraph(Launches):
    text: str


class Graphs(TypedDict):
    imported: ImportedGraph
    optimised: str
