"""Reads a bundle: the folder that holds all that a worker needs to run one workload.

bundle.json                the manifest
inputs/STAGE-I.npy         the inputs of each stage
weights/I.npy              each weight once, however many stages use it
reference/CALL-I.npy       the right outputs of each call in one pass of the driver
eager/CALL-I.npy           eager's outputs at the case's precision, whose error is the yardstick
data/, starts/             for training: the images, and the states that checked steps start from
onnx/, stablehlo/          exported graphs, one per stage, added when first needed
mlir/                      a user's .mlir or .hlo file, as MLIR text
"""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from jitlap.worker import arrays, drivers
from jitlap.worker.arrays import Array

MANIFEST = "bundle.json"
HUB_MODELS = "hub-models.json"
"""Lists the folders of the hub's cache that the model was loaded from."""
FILE_KINDS = {".onnx": "onnx", ".mlir": "mlir", ".hlo": "mlir"}


@dataclass(frozen=True)
class Recipe:
    """How to make a workload. `function` is `package.module:name`, or a name in `file`, or none for a graph file."""

    function: str | None
    file: str | None = None
    args: list[str] = field(default_factory=list)
    params: dict[str, Any] = field(default_factory=dict)
    precision: str = "fp32"

    @property
    def file_kind(self) -> str | None:
        """The kind of graph that the workload is, unless it is a PyTorch module."""
        return None if self.function or not self.file else FILE_KINDS[Path(self.file).suffix.lower()]


@dataclass(frozen=True)
class StageSpec:
    """A stage as a flat function of tensors."""

    name: str
    inputs: list[str]
    outputs: list[str] = field(default_factory=list)
    state: dict[str, str] = field(default_factory=dict)  # the input that each output feeds
    layouts: dict[str, list[int]] = field(default_factory=dict)  # axes from outer to inner, where not row-major
    flops: float = 0
    traffic: float = 0  # bytes

    @property
    def state_outputs(self) -> list[int]:
        """The positions of the outputs that come back as inputs, which a later call must not overwrite."""
        return [index for index, name in enumerate(self.outputs) if name in self.state]


@dataclass(frozen=True)
class Reference:
    """Where the right outputs came from."""

    source: str
    precision: str
    has_eager: bool
    calls: list[str]  # the stage of each call
    reductions: list[list[int]] = field(default_factory=list)  # per call and output, the longest sum behind it
    unchecked: str | None = None  # why these outputs prove nothing, if so

    @property
    def label(self) -> str:
        return f"{self.source} in {self.precision}"


@dataclass
class Bundle:
    folder: Path
    recipe: Recipe
    stages: list[StageSpec]
    reference: Reference
    weights: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)  # the weights that a call changes
    driver: str = "call"
    driver_options: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    weight_bytes: int = 0
    shares_weights: bool = False  # whether one belongs to several stages
    is_for_iree: bool = False  # whether its MLIR has dialects that XLA lacks
    text: str | None = None  # of a language model's reference tokens
    ends: list[int] = field(default_factory=list)  # the tokens that end a text

    @classmethod
    def read(cls, folder: Path) -> Bundle:
        manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
        manifest["recipe"] = Recipe(**manifest["recipe"])
        manifest["stages"] = [StageSpec(**stage) for stage in manifest["stages"]]
        manifest["reference"] = Reference(**manifest["reference"])
        return cls(folder, **manifest)

    def write(self) -> None:
        manifest = {key: value for key, value in asdict(self).items() if key != "folder"}
        (self.folder / MANIFEST).write_text(json.dumps(manifest, indent=1), "utf-8")

    @property
    def generates(self) -> bool:
        return self.driver == "generate"

    @property
    def trains(self) -> bool:
        return self.driver == "train"

    @property
    def sweeps(self) -> bool:
        """Whether its stages are one graph at many shapes."""
        return self.driver == "sweep"

    @property
    def pass_calls(self) -> list[str]:
        """The stage of each call in a pass. Training checks several steps, and times one."""
        return self.reference.calls[: 1 if self.trains else None]

    def input_precision(self, precision: str) -> str:
        """Training keeps its state in fp32 while it computes at half precision."""
        return "fp32" if self.trains and precision != "fp64" else precision

    def cache_inputs(self, stage: StageSpec) -> list[int]:
        """The positions of a language model's KV cache, which is safe to update in place."""
        return [index for index, name in enumerate(stage.inputs) if self.generates and name.startswith(drivers.CACHE)]

    def checks(self, call: int, output: str) -> bool:
        """A KV cache is checked at the end, when it holds what every call wrote."""
        if not self.generates or output in (drivers.LOGITS, drivers.TOKEN):
            return True
        return bool(call == self.driver_options["tokens"] - 1)

    def output(self, folder: Path, call: int, name: str) -> Path:
        """Where a pass that saved its outputs in `folder` left this one."""
        stage = next(stage for stage in self.stages if stage.name == self.reference.calls[call])
        return output_path(folder, call, stage.outputs.index(name))

    def input_path(self, stage: StageSpec, index: int) -> Path:
        return self.folder / "inputs" / f"{stage.name}-{index}.npy"

    def weight_path(self, index: int) -> Path:
        return self.folder / "weights" / f"{index}.npy"

    def graph_path(self, graph: str, stage: StageSpec) -> Path:
        return self.folder / graph / f"{stage.name}.{graph}"

    def input(self, stage: StageSpec, index: int, *, authors_layout: bool = False) -> Array:
        array = arrays.load(self.input_path(stage, index))
        axes = stage.layouts.get(stage.inputs[index])
        if axes and authors_layout:
            return array.transpose(axes).copy().transpose(np.argsort(axes))
        return array

    def first_state(self, stage: StageSpec, output: int) -> Array:
        """The starting value of the state that one of the stage's outputs feeds."""
        name = stage.state[stage.outputs[output]]
        reader = next(other for other in self.stages if name in other.inputs)
        return self.input(reader, reader.inputs.index(name))


def output_path(folder: Path, call: int, index: int) -> Path:
    return folder / f"{call}-{index}.npy"
