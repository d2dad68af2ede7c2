"""A bundle's StableHLO export, for the three backends that run it."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.backend import TF32, Setup, as_flag
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.precisions import F32

INDEX = "export.json"
BYTECODE = ".mlirbc"
EXACT = "exact"

_LEVEL = "xla_gpu_autotune_level"


def variant(setup: Setup) -> str:
    """On a GPU, XLA rounds an fp32 product to TF32 unless the op itself asks for the highest precision."""
    if setup.kind == "cpu":
        return ""
    tf32 = as_flag(TF32, setup.options.get(TF32, False))
    return f"{setup.kind}-{EXACT}" if setup.types.arithmetic == F32 and not tf32 else setup.kind


def autotunes(setup: Setup) -> bool:
    """On a GPU, XLA picks among its kernels for products and convolutions by timing them."""
    is_off = str(setup.options.get(_LEVEL)) == "0" or f"{_LEVEL}=0" in os.environ.get("XLA_FLAGS", "")
    return setup.kind != "cpu" and not is_off


class Export:
    """Each stage is a function of its weights and then its inputs."""

    def __init__(self, bundle: Bundle, variant: str, upload: Callable[[Array], Any]) -> None:
        self._bundle, self._upload = bundle, upload
        self._folder = bundle.folder / "-".join(filter(None, ["stablehlo", variant]))
        self._index = json.loads((self._folder / INDEX).read_text("utf-8"))
        self._uploaded: dict[int, Any] = {}
        self.x64: bool = self._index["x64"]  # without it, 64-bit types are narrowed
        self.version: int = self._index["version"]  # of JAX's calling convention
        self.exporter: str = self._index.get("exporter", "0")  # JAX's version

    def weights(self, stage: StageSpec) -> list[Any]:
        """Stages that share a weight share its one copy on the device."""
        used = self._index["weights"][stage.name]
        for index in (index for index in used if index not in self._uploaded):
            self._uploaded[index] = self._upload(arrays.load(self._bundle.weight_path(index)))
        return [self._uploaded[index] for index in used]

    def results(self, stage: StageSpec) -> list[tuple[str, list[int]]]:
        """The type and the shape of each."""
        return [(dtype, shape) for dtype, shape in self._index["results"][stage.name]]

    def serialized(self, stage: StageSpec) -> Path:
        """As `jax.export` writes it."""
        return self._folder / self._bundle.graph_path("stablehlo", stage).name

    def bytecode(self, stage: StageSpec) -> Path:
        return self.serialized(stage).with_suffix(BYTECODE)
