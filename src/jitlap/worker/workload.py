"""What a workload function returns when `(module, inputs)` is not enough."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Stage:
    """A PyTorch module that is compiled, checked and timed by itself.

    `inputs` are its arguments: a tuple by position, or a dict by name. `state` maps the name of an output to
    the name of an input. From then on that output stands in for the input of that name, in every stage.
    With `flops` or `traffic`, the arithmetic and the bytes that one call needs, results have FLOP/s or B/s.
    Count `traffic` at fp32: it is halved at half precision.
    `calibration` has more arguments like `inputs`, from which int8 takes the ranges of the activations.
    """

    module: Any
    inputs: Sequence[Any] | Mapping[str, Any]
    _: KW_ONLY
    state: Mapping[str, str] = field(default_factory=dict)
    flops: float = 0
    traffic: float = 0
    calibration: Sequence[Sequence[Any] | Mapping[str, Any]] = ()


@dataclass(frozen=True, kw_only=True)
class Step(Stage):
    """A stage under `mode=train`."""

    gradients: Sequence[str]  # the parameters and inputs that get one, the last layer's first
    roots: Sequence[str]  # the outputs that the backward pass starts from
    quiet: Sequence[str]  # the layers that stay in evaluation mode, since they would draw random numbers
    projections: Mapping[str, Any] = field(default_factory=dict)  # one for each root, unless those are losses


@dataclass(frozen=True)
class Workload:
    """Named stages, and the driver that calls them.

    The driver `call` calls each stage once, in order. `steps` does too, but calls the last one
    `options["steps"]` times. `notes` are shown with every result. `mode=train` takes a step of each stage, or
    of `training` in their place, which a workload with state must have.
    """

    stages: Mapping[str, Stage]
    _: KW_ONLY
    driver: str = "call"
    options: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    training: Stage | None = None
