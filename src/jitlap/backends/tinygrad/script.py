"""Captures tinygrad's kernels inside a user's script."""

from __future__ import annotations

import importlib
import os
from pathlib import Path
from typing import Any

from jitlap.backends.common.script_hook import Keep
from jitlap.backends.tinygrad import capture


def hook(realize: Any, keep: Keep, folder: Path) -> None:
    if "CACHEDB" not in os.environ:  # the usual cache would remember BEAM's picks
        helpers: Any = importlib.import_module("tinygrad.helpers")
        helpers.CACHEDB = os.environ["CACHEDB"] = str(folder / "tinygrad.db")

    def autotunes() -> bool:
        return bool(realize.BEAM.value) or os.environ.get("JITBEAM", "0") != "0"

    def kernels(linear: Any) -> Any:
        """Without copies, which loading data and printing results make too."""
        launches = [launch for launch in capture.launches(linear, wired=False) if launch.kind == "kernel"]
        return sorted(launches, key=lambda launch: launch.text)

    realize.compile_linear = capture.watcher(realize, lambda linear: keep(lambda: kernels(linear), autotunes))
