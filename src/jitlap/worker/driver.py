"""The base class of drivers, and the way from a driver's name to it. The drivers stand in `jitlap.drivers`."""

from __future__ import annotations

import functools
import importlib
import inspect
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from jitlap.worker.arrays import Array
from jitlap.worker.errors import Failed, suggest
from jitlap.worker.workload import Workload

if TYPE_CHECKING:
    from jitlap.worker.bundle import Bundle

_HOME = "jitlap.drivers"

Options = Mapping[str, Any]


class Stages(Protocol):
    """What a driver's loop sees of a program."""

    @property
    def names(self) -> Sequence[str]: ...

    def call(self, name: str) -> None: ...

    def read(self, state: str) -> Array: ...

    def write(self, state: str, array: Array) -> None: ...


@dataclass(frozen=True)
class Traits:
    """What backends, exporters and checks must know of a workload. They ask this, and never which driver it has."""

    takes_gradients: bool = False  # a stage runs autograd inside itself
    brings_inputs: bool = False  # calls get other values than the stored inputs, such as a new batch each
    keeps_fp32_inputs: bool = False  # inputs and state stay in fp32 while a stage computes at half precision
    needs_module: bool = False  # the check runs the PyTorch module, whatever the backend takes
    stages_are_shapes: bool = False  # the stages are one model, at shapes that pass or fail singly
    is_one_trace: bool = False  # that model has no weights, and its graph is the same at every shape
    stages_are_lengths: bool = False  # the stages are one module, and differ in axis 1 of the first input
    allows_ties: bool = True  # whether an output may hang on how a sort or an argmax orders equal values
    counters: Sequence[str] = ()  # the inputs that change from call to call anyway, and so need no second value
    in_place: Sequence[str] = ()  # the state that a call may overwrite
    timed_calls: int | None = None  # how many of the checked calls make a timed pass, if not all
    timed_apart: str | None = None  # the series that `Program.time_apart` gives


class Driver:
    """Calls a workload's stages. It uses no framework, so one loop serves the reference and every compiler.

    Each process may have a half of it, which is named here and imported only there.
    """

    program: ClassVar[str] = "jitlap.worker.program:Program"
    """Times it in the worker, with only NumPy and the standard library."""
    preparer: ClassVar[str] = "jitlap.bundle.preparer:Preparer"
    """Adds to its bundle in the builder, where PyTorch is at hand."""
    supervisor: ClassVar[str] = "jitlap.measure.model.supervisor:Supervisor"
    """Judges it in the main process, with no framework."""
    workload: ClassVar[type[Workload]] = Workload
    """The class that its workloads must have."""
    options: ClassVar[Sequence[str]] = ()
    """The names that a workload's `options` must have."""
    traits: ClassVar[Traits] = Traits()

    def loop(self, stages: Stages, options: Options) -> None:
        """Makes the calls of one pass."""
        for name in stages.names:
            stages.call(name)

    def held_out_options(self, options: Options) -> Options:
        """For the pass on the second set of inputs, which may be shorter."""
        return options

    def checks(self, bundle: Bundle, call: int, output: str) -> bool:
        """Whether this output of this call is saved and judged."""
        return True

    def start_of(self, bundle: Bundle, call: int, output: str) -> Path | None:
        """The value that an output had before the call, if only the difference is to be judged."""
        return None


def driver_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(importlib.import_module(_HOME).__path__)]


@functools.cache
def find_driver(name: str) -> Driver:
    driver: Driver = importlib.import_module(f"{_HOME}.{name}").DRIVER
    return driver


def validate_driver(workload: Workload, function: str) -> None:
    """Raises `Failed` unless the workload that `function` returned has a driver that suits it, and its options."""
    name = workload.driver
    suitable = [known for known in driver_names() if isinstance(workload, find_driver(known).workload)]
    if name not in suitable:
        raise Failed(f"{function} asks for the unknown driver {name!r}. {suggest(str(name), suitable)}")
    parameters = [inspect.Parameter(option, inspect.Parameter.KEYWORD_ONLY) for option in find_driver(name).options]
    try:
        inspect.Signature(parameters).bind(**workload.options)
    except TypeError as error:
        raise Failed(f"{function} gives wrong options to the driver {name!r}: {error}") from None
