"""Captures kernels from inside a user's own script, where a `sitecustomize` module installs it.

Each program that tinygrad, Inductor or JAX compiles is written to the folder at once, since a script may end with
`os._exit`. A file is named by its content, so a program counts once however often a loop compiles or runs it.
"""

from __future__ import annotations

import hashlib
import importlib.util
import json
import os
import sys
import traceback
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

_folder = ""


def install(folder: str) -> None:
    global _folder
    _folder = folder
    sys.meta_path.insert(0, _AfterImport())


class _AfterImport:
    """Hooks into a compiler's module once that has run, and before any other module imports names from it."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if (hook := _HOOKS.pop(name, None)) is None:
            return None
        spec: Any = importlib.util.find_spec(name)
        if spec is not None:
            run = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                run(module)
                _guarded(lambda: hook(module))

            spec.loader.exec_module = exec_module
        return spec


def _guarded(work: Callable[[], None]) -> None:
    """A fault here fails the capture, and never the script, which might catch it and go on."""
    try:
        work()
    except Exception as error:
        traceback.print_exc()
        _write({"error": f"{type(error).__name__}: {error}"})


def _keep(launches: Callable[[], Any], autotunes: Callable[[], bool]) -> None:
    _guarded(
        lambda: _write({"launches": [asdict(replace(one, key=None)) for one in launches()], "autotunes": autotunes()})
    )


def _write(content: dict[str, Any]) -> None:
    data = json.dumps(content).encode()
    path = Path(_folder) / f"{hashlib.sha256(data).hexdigest()}.json"
    if not path.exists():
        (partial := path.with_suffix(f".{os.getpid()}")).write_bytes(data)
        partial.replace(path)


def _tinygrad(realize: Any) -> None:
    from jitlap.backends.tinygrad import capture

    def autotunes() -> bool:
        return bool(realize.BEAM.value) or os.environ.get("JITBEAM", "0") != "0"

    def kernels(linear: Any) -> Any:
        """Without copies, which loading data and printing results make too."""
        found = [one for one in capture.launches(linear, wired=False) if one.kind == "kernel"]
        return sorted(found, key=lambda one: one.text)

    realize.compile_linear = capture.watcher(realize, lambda one: _keep(lambda: kernels(one), autotunes))


def _inductor(graph: Any) -> None:
    from jitlap.backends.pytorch import inductor_wrapper

    def on_code(source: str) -> None:
        # On a GPU, Triton's kernels may time their block sizes as they first run, which leaves their source as it is.
        _keep(lambda: inductor_wrapper.launches(source), lambda: inductor_wrapper.autotunes(graph.config))

    graph.GraphLowering.save_output_code = staticmethod(on_code)


def _jax(compiler: Any) -> None:
    from jitlap.backends.common import hlo

    original = compiler.compile_or_get_cached

    def compile_or_get_cached(backend: Any, *arguments: Any, **keywords: Any) -> Any:
        executable = original(backend, *arguments, **keywords)

        is_off = "xla_gpu_autotune_level=0" in os.environ.get("XLA_FLAGS", "")
        _keep(
            lambda: hlo.launches(hlo.text_of(executable.hlo_modules()[0])),
            lambda: backend.platform == "gpu" and not is_off,
        )
        return executable

    compiler.compile_or_get_cached = compile_or_get_cached


_HOOKS: dict[str, Callable[[Any], None]] = {
    "tinygrad.engine.realize": _tinygrad,
    "torch._inductor.graph": _inductor,
    "jax._src.compiler": _jax,
}
