"""What a workload function returns when `(module, inputs)` is not enough."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

from jitlap.worker.arrays import Array


@dataclass(frozen=True)
class Stage:
    """A PyTorch module that is compiled, checked and timed by itself.

    `inputs` are its arguments: a tuple by position, or a dict by name. `state` maps the name of an output to
    the name of an input. From then on that output stands in for the input of that name, in every stage.
    With `flops` or `traffic`, the arithmetic and the bytes that one call needs, results have FLOP/s or B/s.
    Count `traffic` at fp32: it is halved at half precision.
    """

    module: Any
    inputs: Sequence[Any] | Mapping[str, Any]
    _: KW_ONLY
    state: Mapping[str, str] = field(default_factory=dict)
    flops: float = 0
    traffic: float = 0


@dataclass(frozen=True)
class Workload:
    """Named stages, and the driver that calls them.

    The driver `call` calls each stage once, in order. `steps` does too, but calls the last one
    `options["steps"]` times. `notes` are shown with every result.
    """

    stages: Mapping[str, Stage]
    _: KW_ONLY
    driver: str = "call"
    options: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class LanguageModel(Workload):
    """What the driver `generate` runs."""

    own_tokens: Callable[[Any], list[list[int]]]  # for a prompt, by step and sequence, from the library's own loop
    tokenizer: Any
    ends: Sequence[int]  # the tokens that end a text


@dataclass(frozen=True, kw_only=True)
class ShapeSweep(Workload):
    """Stages that differ only in the shapes of their inputs, so that one trace serves them all."""

    driver: str = "sweep"


class Split(NamedTuple):
    images: Array
    labels: Array


class Dataset(NamedTuple):
    train: Split
    test: Split | None
    note: str


@dataclass(frozen=True, kw_only=True)
class Training(Workload):
    """One stage, whose inputs are a batch and then the state. Its module also has `predict(weights, images)`."""

    driver: str = "train"
    data: Callable[[], Dataset]  # which only the bundle's builder reads
