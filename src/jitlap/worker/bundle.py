"""Reads a bundle: the folder that holds all that a worker needs to run one workload.

bundle.json                the manifest
inputs/STAGE-I.npy         the inputs of each stage
weights/I.npy              each weight once, however many stages use it
reference/CALL-I.npy       the right outputs of each call in one pass of the driver
eager/CALL-I.npy           eager's outputs at the case's precision, whose error is the yardstick
ties/CALL-I.npz            what else an output may be, where a sort or an argmax meets equal values
held-out/                  a second set of inputs, which no exporter or compiler sees, with all of the above for it
onnx/, stablehlo/          exported graphs, one per stage, added when first needed, and one for many shapes
mlir/                      a user's .mlir or .hlo file, as MLIR text
int8/STAGE.pt2             at int8, the programs that stand for the workload's modules
layers/                    a bundle of the same quantised model, in which each layer gets the reference's activations

A driver's preparer may add folders of its own.
"""

from __future__ import annotations

import itertools
import json
import os
import re
import zlib
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.driver import Traits, find_driver
from jitlap.worker.sources import CHECKOUT, moved

MANIFEST = "bundle.json"
HUB_MODELS = "hub-models.json"
"""Lists the folders of the hub's cache that the model was loaded from."""
FILE_KINDS = {".onnx": "onnx", ".mlir": "mlir", ".hlo": "mlir"}
WRITTEN = "written."
"""Starts the name of an output that is an input or a weight, as a call leaves it."""
GRADIENT = "grad"
"""With a dot, starts the name of an output that is the gradient of an input or a weight."""
TORCH = "torch"
LAYERS = "layers"
SPARES = 5
"""How many variants of the held-out inputs there are, for timing calls that a program cannot remember."""

DYNAMIC_STAGES = "dynamic.json"

_DYNAMIC = "any-length"
_SPARE_STEP = 0.02  # large enough to show in bf16, and to a cache that compares by allclose


@dataclass(frozen=True)
class Recipe:
    """How to make a workload. `function` is `package.module:name`, or a name in `file`, or none for a graph file."""

    function: str | None
    file: str | None = None
    args: list[str] = field(default_factory=list)
    params: dict[str, Any] = field(default_factory=dict)
    precision: str = "fp32"
    inputs: str | None = None  # the path of the user's own tensors
    expected: str | None = None  # likewise, of the right outputs
    reference: str | None = None  # FILE.py:FUNCTION, whose model gives the right outputs
    quantise: str | None = None  # the quantised precision that the float model is then taken to
    is_layers: bool = False  # whether it stands for the bundle in `layers/`
    trains: bool = False  # whether each stage is taken as a training step
    vary: dict[str, list[int]] = field(default_factory=dict)  # the values of the params that one program meets

    @property
    def shapes(self) -> dict[str, dict[str, int]]:
        """The params of each shape of `vary` by the name of its stage, in the seeded order in which they are met."""
        shapes = [dict(zip(self.vary, sizes, strict=True)) for sizes in itertools.product(*self.vary.values())]
        order = np.random.RandomState(0).permutation(len(shapes) if self.vary else 0)
        return {shape_name(shapes[index]): shapes[index] for index in order}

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
    views: dict[str, list[int]] = field(default_factory=dict)  # where not dense or not alone: storage, offset, strides
    written_inputs: list[str] = field(default_factory=list)  # these two follow the returned values among the outputs
    written_weights: list[str] = field(default_factory=list)
    trained: list[str] = field(default_factory=list)  # the weights that get a gradient
    step: dict[str, list[str]] = field(default_factory=dict)  # the fields of its `Step`, if it is one

    @property
    def changing_weights(self) -> list[str]:
        """They follow the inputs of an exported graph, so that no compiler takes them for constants."""
        return self.written_weights + self.trained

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
    unchecked: str | None = None  # why no output is the right one, if so
    doubt: str | None = None  # why passing proves nothing, though failing does
    quantises: bool = False  # whether it rounds activations, with no yardstick for that
    lacks: list[str] = field(default_factory=list)  # the outputs that it has no value for
    offsets: dict[str, float] = field(default_factory=dict)  # what both sides of an output get before it is judged

    @property
    def label(self) -> str:
        return f"{self.source} in {self.precision}"


@dataclass(frozen=True)
class Quantised:
    """What is known of a quantised model. `scores` are metrics, which hold it against the float one."""

    scheme: str  # the nearest precision
    form: str | None = None  # how the user quantised it, unless jitlap did
    rounds_activations: bool = False
    may_saturate: bool = False  # whether 8-bit activations meet weights that take all 8 bits
    scores: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class HeldOut:
    """The second set of inputs."""

    reference: Reference
    driver_options: dict[str, Any]
    scaled: list[str]  # the files of the inputs whose spares are made by scaling. Other inputs have theirs stored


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
    is_cut_from_step: bool = False  # whether it is a piece of a training step, which compilers must treat as that
    is_for_iree: bool = False  # whether its MLIR has dialects that XLA lacks
    text: str | None = None  # of a language model's reference tokens
    ends: list[int] = field(default_factory=list)  # the tokens that end a text
    revisions: dict[str, str] = field(default_factory=dict)  # of each hub model that it was made from
    held_out: HeldOut | None = None
    not_varied: list[str] | None = None  # the inputs that have no second value. None in a bundle that never tried
    unexportable: str | None = None  # why a graph would not do all that the module does
    framework: str = TORCH  # in which a function's model is written
    checkout: str | None = None  # in which it was made. A child in another one takes the workload from its own
    quantised: Quantised | None = None
    # The rest is not stored. It says how this object sees the folder.
    is_held_out: bool = False
    spare: int = 0
    jitter: tuple[int, float] | None = None  # the seed and the relative size of a noise on the weights and inputs
    splits_complex: bool = False  # whether a complex tensor is a real one with a last axis of two
    yardstick: Path | None = None  # a folder that stands in for `eager/`

    @classmethod
    def read(cls, folder: Path) -> Bundle:
        manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
        manifest["recipe"] = recipe = Recipe(**manifest["recipe"])
        if all(checkouts := (manifest.get("checkout"), os.environ.get(CHECKOUT))):
            args = [moved(text, *checkouts) for text in recipe.args]
            manifest["recipe"] = replace(recipe, file=recipe.file and moved(recipe.file, *checkouts), args=args)
        manifest["stages"] = [StageSpec(**stage) for stage in manifest["stages"]]
        manifest["reference"] = Reference(**manifest["reference"])
        if quantised := manifest.get("quantised"):
            manifest["quantised"] = Quantised(**quantised)
        if held_out := manifest.get("held_out"):
            manifest["held_out"] = HeldOut(**held_out | {"reference": Reference(**held_out["reference"])})
        return cls(folder, **manifest)

    def write(self) -> None:
        unstored = ("folder", "is_held_out", "spare", "jitter", "splits_complex", "yardstick")
        manifest = {key: value for key, value in asdict(self).items() if key not in unstored}
        (self.folder / MANIFEST).write_text(json.dumps(manifest, indent=1), "utf-8")

    def on_held_out(self, spare: int = 0) -> Bundle:
        """The same workload on its second set of inputs, or on a variant of those, which has no reference."""
        assert self.held_out is not None
        reference, options = self.held_out.reference, self.held_out.driver_options
        return replace(self, reference=reference, driver_options=options, is_held_out=True, spare=spare)

    def for_graph(self, graph: str) -> Bundle:
        """As a backend sees it. An exported graph writes to nothing, so the weights that change are its inputs."""
        if graph == "module" or self.recipe.file_kind or self.framework != TORCH:
            return self
        stages = [
            replace(stage, inputs=stage.inputs + stage.changing_weights, views={}, layouts={}, written_inputs=[])
            for stage in self.stages
        ]
        return replace(self, stages=stages, splits_complex=graph == "onnx")

    def kind_for(self, graph: str) -> str:
        """What a backend gets that usually takes `graph`. A JAX function has no ONNX, but it has MLIR text."""
        return self.recipe.file_kind or ("mlir" if (self.framework, graph) == ("jax", "onnx") else graph)

    @property
    def tensors(self) -> Path:
        """The folder of this set of inputs and its outputs."""
        return self.folder / "held-out" if self.is_held_out else self.folder

    @property
    def eager(self) -> Path:
        """The folder of the outputs whose error is the yardstick."""
        return self.yardstick or self.tensors / "eager"

    @property
    def rule(self) -> str:
        """The precision whose limits hold for its outputs."""
        return "int8" if self.quantised and self.quantised.rounds_activations else self.recipe.precision

    @property
    def traits(self) -> Traits:
        traits = find_driver(self.driver).traits
        traits = replace(traits, is_one_trace=False) if self.recipe.vary else traits
        return replace(traits, takes_gradients=True, keeps_fp32_inputs=True) if self.recipe.trains else traits

    @property
    def is_for_training(self) -> bool:
        return self.traits.takes_gradients or self.is_cut_from_step

    @property
    def largest_stage(self) -> StageSpec:
        """Of a `vary`."""
        name = shape_name({name: sizes[-1] for name, sizes in self.recipe.vary.items()})
        return next(stage for stage in self.stages if stage.name == name)

    @property
    def state_names(self) -> set[str]:
        return {name for stage in self.stages for name in stage.state.values()}

    @property
    def pass_calls(self) -> list[str]:
        """The stage of each call in a timed pass."""
        return self.reference.calls[: self.traits.timed_calls]

    @property
    def passes_doubles(self) -> bool:
        """Whether an input or an output is float64."""
        outputs = self.folder / ("eager" if self.reference.has_eager else "reference")
        paths = [*(self.folder / "inputs").glob("*"), *outputs.glob("*")]
        return any(arrays.ArrayFile(path).dtype in (np.float64, np.complex128) for path in paths)

    def input_precision(self, precision: str) -> str:
        return "fp32" if self.traits.keeps_fp32_inputs and precision != "fp64" else precision

    def weight_precision(self, precision: str) -> str:
        return self.input_precision(precision) if self.recipe.trains else precision

    def cache_inputs(self, stage: StageSpec) -> list[int]:
        """The positions of the state that is safe to update in place, such as a KV cache."""
        return [index for index, name in enumerate(stage.inputs) if name.partition(".")[0] in self.traits.in_place]

    def checks(self, call: int, output: str) -> bool:
        return output not in self.reference.lacks and find_driver(self.driver).checks(self, call, output)

    def stage_of(self, call: int) -> StageSpec:
        return next(stage for stage in self.stages if stage.name == self.reference.calls[call])

    def output(self, folder: Path, call: int, name: str) -> Path:
        """Where a pass that saved its outputs in `folder` left this one."""
        return output_path(folder, call, self.stage_of(call).outputs.index(name))

    def input_path(self, stage: StageSpec, index: int) -> Path:
        return self.tensors / "inputs" / f"{stage.name}-{index}.npy"

    def spare_path(self, stage: StageSpec, index: int) -> Path:
        return self.tensors / f"spare-{self.spare}" / self.input_path(stage, index).name

    def weight_path(self, index: int) -> Path:
        return self.folder / "weights" / f"{index}.npy"

    def weight(self, index: int) -> Array:
        array = arrays.load(path := self.weight_path(index))
        is_trained = self.jitter and any(self.weights[index] in stage.trained for stage in self.stages)
        return self._jittered(array, path) if is_trained else array

    def _jittered(self, array: Array, path: Path) -> Array:
        assert self.jitter is not None
        random = np.random.default_rng([self.jitter[0], zlib.crc32(path.name.encode())])
        noise = self.jitter[1] * random.standard_normal(array.shape, np.float32)
        return np.asarray(array + array * noise, array.dtype)

    def graph_path(self, graph: str, stage: StageSpec) -> Path:
        return self.folder / graph / f"{stage.name}.{graph}"

    def dynamic_path(self, graph: str, stage: StageSpec) -> Path:
        """The one graph for many shapes if that serves this stage, and otherwise the stage's own."""
        path = self.folder / graph / f"{_DYNAMIC}.{graph}"
        listing = path.with_name(DYNAMIC_STAGES)
        serves = stage.name in json.loads(listing.read_text("utf-8")) if listing.exists() else path.exists()
        return path if serves else self.graph_path(graph, stage)

    @staticmethod
    def declare_dynamic(folder: Path, graph: str, stages: list[str]) -> Path:
        """Gives the path for the one graph that serves those stages, in the folder of an export."""
        (folder / DYNAMIC_STAGES).write_text(json.dumps(stages), "utf-8")
        return folder / f"{_DYNAMIC}.{graph}"

    def input(self, stage: StageSpec, index: int, *, authors_layout: bool = False) -> Array:
        name, path = stage.inputs[index], self.input_path(stage, index)
        if name in stage.changing_weights and self.framework == TORCH:
            path = self.weight_path(self.weights.index(name))
        elif self.spare and self.spare_path(stage, index).exists():
            path = self.spare_path(stage, index)
        array = arrays.load(path)
        if self.spare and self.held_out and path.name in self.held_out.scaled:
            array = arrays.narrow(arrays.widen(array) * (1 - _SPARE_STEP * self.spare), array.dtype)
        if self.jitter and arrays.is_continuous(array) and name not in stage.views:
            array = self._jittered(array, path)
        if self.splits_complex and array.dtype.kind == "c":
            return np.stack([array.real, array.imag], -1)
        if (axes := stage.layouts.get(name)) and authors_layout:
            return array.transpose(axes).copy().transpose(np.argsort(axes))
        return array

    def inputs(self, stage: StageSpec) -> list[Array]:
        return [self.input(stage, index) for index in range(len(stage.inputs))]

    def first_state(self, stage: StageSpec, output: int) -> Array:
        """The starting value of the state that one of the stage's outputs feeds."""
        name = stage.state[stage.outputs[output]]
        reader = next(other for other in self.stages if name in other.inputs)
        return self.input(reader, reader.inputs.index(name))


def shape_name(params: dict[str, int]) -> str:
    return "_".join(re.sub(r"\W", "_", f"{name}{size}") for name, size in params.items())


def output_path(folder: Path, call: int, index: int) -> Path:
    return folder / f"{call}-{index}.npy"
