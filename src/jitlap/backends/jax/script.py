"""Captures JAX's kernels inside a user's script."""

import os
from pathlib import Path
from typing import Any

from jitlap.backends.common import hlo
from jitlap.backends.common.script_hook import Keep


def hook(compiler: Any, keep: Keep, folder: Path) -> None:
    original = compiler.compile_or_get_cached

    def compile_or_get_cached(backend: Any, *arguments: Any, **keywords: Any) -> Any:
        executable = original(backend, *arguments, **keywords)
        is_off = "xla_gpu_autotune_level=0" in os.environ.get("XLA_FLAGS", "")
        keep(
            lambda: hlo.launches(hlo.text_of(executable.hlo_modules()[0])),
            lambda: backend.platform == "gpu" and not is_off,
        )
        return executable

    compiler.compile_or_get_cached = compile_or_get_cached
