"""Captures Inductor's kernels inside a user's script."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from jitlap.backends.common.script_hook import Keep
from jitlap.backends.pytorch import inductor_wrapper


def hook(graph: Any, keep: Keep, folder: Path) -> None:
    def on_code(source: str) -> None:
        # On a GPU, Triton's kernels may time their block sizes as they first run, which leaves their source as it is.
        keep(lambda: inductor_wrapper.launches(source), lambda: inductor_wrapper.autotunes(graph.config))

    graph.GraphLowering.save_output_code = staticmethod(on_code)
