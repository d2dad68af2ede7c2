"""A bundle's StableHLO export, for the three backends that run it."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.bundle import Bundle, StageSpec

INDEX = "export.json"
BYTECODE = ".mlirbc"


class Export:
    """Each stage is a function of its weights and then its inputs."""

    def __init__(self, bundle: Bundle, upload: Callable[[Array], Any]) -> None:
        self._bundle, self._upload = bundle, upload
        self._index = json.loads((bundle.folder / "stablehlo" / INDEX).read_text("utf-8"))
        self._uploaded: dict[int, Any] = {}
        self.x64: bool = self._index["x64"]  # without it, 64-bit types are narrowed
        self.version: int = self._index["version"]  # of JAX's calling convention

    def weights(self, stage: StageSpec) -> list[Any]:
        """Stages that share a weight share its one copy on the device."""
        used = self._index["weights"][stage.name]
        for index in (index for index in used if index not in self._uploaded):
            self._uploaded[index] = self._upload(arrays.load(self._bundle.weight_path(index)))
        return [self._uploaded[index] for index in used]

    def results(self, stage: StageSpec) -> list[tuple[str, list[int]]]:
        """The type and the shape of each."""
        return [(dtype, shape) for dtype, shape in self._index["results"][stage.name]]

    def bytecode(self, stage: StageSpec) -> Path:
        return self._bundle.graph_path("stablehlo", stage).with_suffix(BYTECODE)
