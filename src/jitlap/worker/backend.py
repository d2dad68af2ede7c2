"""The base class of compiler adapters."""

from __future__ import annotations

import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from jitlap.worker.arrays import Array
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.devices import Device
from jitlap.worker.errors import Failed, Unsupported
from jitlap.worker.kernels import Call, Event, Launch


@dataclass(frozen=True)
class Setup:
    """The settings of a case that concern its backend."""

    device: str
    precision: str
    threads: int
    options: dict[str, Any]
    scratch: Path  # empty at the start and removed at the end, so compiler caches kept here are cold
    store: Path | None = None  # shared by the workers that may reuse one compile
    target: str | None = None  # the chip to compile for. `device` is empty in a case that is only compiled
    captures: bool = False  # whether `launches` will be asked for
    profiles: bool = False  # whether `profile` will be too
    shard: int = 1  # the number of devices

    @property
    def cache(self) -> Path:
        """Where compiled code belongs."""
        return self.store or self.scratch


class Backend(ABC):
    """Compiles stages and moves tensors for one compiler. It owns no clock, loop or check."""

    graph: ClassVar[str]
    """What it compiles: `onnx`, `stablehlo`, or `module` for the PyTorch module itself."""
    files: ClassVar[Sequence[str]] = ()
    """`mlir`, if it also takes users' .mlir and .hlo files. `graph_path` then gives the file as MLIR text."""
    package: ClassVar[str]
    """The module whose version and location identify the compiler."""
    devices: ClassVar[Sequence[str]] = ("cpu",)
    sets_threads: ClassVar[bool] = False
    """Whether the adapter applies `setup.threads`. If not, the worker is confined to that many cores."""
    has_targets: ClassVar[bool] = False
    """Whether it can compile for `setup.target`. Its `compile` must then do all the work, as nothing is called."""
    shards: ClassVar[bool] = False
    """Whether it can spread a model over `setup.shard` devices."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.options = dict(setup.options)  # recorded with the result, so adapters add the defaults they apply
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self.c_compiler: str | None = None
        self.start()

    def start(self) -> None:  # noqa: B027
        """Applies threads and options. Raises `Unavailable` or `Unsupported` if the case cannot run."""

    def load(self, bundle: Bundle) -> None:
        """Does the work that comes before compiling and is no part of the compile time."""
        self.bundle = bundle

    @abstractmethod
    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        """Returns the function to time. It takes the stage's inputs as device tensors, by position."""

    @abstractmethod
    def upload(self, array: Array) -> Any:
        """Makes a device tensor from a NumPy array."""

    @abstractmethod
    def download(self, tensor: Any) -> Array:
        """Makes a NumPy array from a device tensor."""

    def wait(self, result: Any) -> None:  # noqa: B027
        """Returns once the device has finished the call that gave `result`."""

    def unpack(self, result: Any) -> Sequence[Any]:
        """The output tensors in a call's result, in order."""
        return list(result)

    def consumed(self, stage: StageSpec) -> Sequence[int]:
        """The positions of the state that a call updates in place, so that its input cannot be passed again."""
        return ()

    def reset(self) -> None:  # noqa: B027
        """Undoes what calls have done to the weights, before the outputs are checked again."""

    def describe_device(self) -> Device | None:
        """None for the plain CPU."""
        return None

    def device_seconds(self, stage: StageSpec, call: Call) -> float | None:
        """How long the device works on one `call()`, by its own clock. Asked after the timed calls."""
        return None

    def device_memory(self) -> int | None:
        """The most bytes that the compiler has held on the device."""
        return None

    def compilations(self) -> int:
        """A count that grows whenever the compiler compiles."""
        return 0

    def autotunes(self) -> bool:
        """Whether it picks kernels by timing them, so that two compiles can differ."""
        return False

    def launches(self, stage: StageSpec, call: Call) -> Sequence[Launch]:
        """What one call of the stage launches. `call()` makes one, for a compiler that tells only as it runs."""
        raise Unsupported("this backend does not tell its kernels")

    def profile(self, stage: StageSpec, call: Call, count: int) -> list[Event]:
        """Runs `call(count)` under the compiler's profiler."""
        raise Unsupported("this backend has no profiler")

    def imported(self, stage: StageSpec, call: Call) -> tuple[str, Sequence[Launch]] | None:
        """The graph as the compiler received it: its text, which may be empty, and its ops."""
        return None

    def optimised(self, stage: StageSpec) -> str | None:
        """The compiler's own text of the whole program. Without it, the launches are listed."""
        return None

    def graph_path(self, stage: StageSpec) -> Path:
        return self.bundle.graph_path(self.bundle.recipe.file_kind or self.graph, stage)


def as_flag(name: str, value: object) -> bool:
    """An option's value as a boolean. On the command line, `true` and `false` arrive as text."""
    text = str(value).lower()
    if text not in ("true", "false", "1", "0"):
        raise Failed(f"opt.{name} is {value!r}, but it takes true or false")
    return text in ("true", "1")


def program_version(program: str) -> str | None:
    """The first line of `PROGRAM --version`, or none if the program does not run."""
    try:
        done = subprocess.run([program, "--version"], capture_output=True, text=True, errors="replace", check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.partition("\n")[0]
