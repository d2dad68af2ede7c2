"""Captures kernels from inside a user's own script, where a `sitecustomize` module installs it.

Each program that a compiler makes is written to the folder at once, since a script may end with `os._exit`. A file
is named by its content, so a program counts once however often a loop compiles or runs it.
"""

import hashlib
import importlib.util
import json
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

Keep = Callable[[Callable[[], Sequence[Any]], Callable[[], bool]], None]
"""Takes two functions, which give a program's launches and whether timing chose them."""


def install(folder: str, hooks: dict[str, str]) -> None:
    """`hooks` are those of `Backend.script_hooks`."""
    sys.meta_path.insert(0, _AfterImport(Path(folder), hooks))


class _AfterImport:
    """Hooks into a compiler's module once that has run, and before any other module imports names from it."""

    def __init__(self, folder: Path, hooks: dict[str, str]) -> None:
        self._folder, self._hooks = folder, hooks

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if (hook := self._hooks.pop(name, None)) is None:
            return None
        home, _, function = hook.partition(":")
        spec: Any = importlib.util.find_spec(name)
        if spec is not None:
            run = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                run(module)
                self._guarded(
                    lambda: getattr(importlib.import_module(home), function)(module, self._keep, self._folder)
                )

            spec.loader.exec_module = exec_module
        return spec

    def _guarded(self, work: Callable[[], None]) -> None:
        """A fault here fails the capture, and never the script, which might catch it and go on."""
        try:
            work()
        except Exception as error:
            traceback.print_exc()
            self._write({"error": f"{type(error).__name__}: {error}"})

    def _keep(self, launches: Callable[[], Sequence[Any]], autotunes: Callable[[], bool]) -> None:
        def write() -> None:
            keyless = [asdict(replace(launch, key=None)) for launch in launches()]
            self._write({"launches": keyless, "autotunes": autotunes()})

        self._guarded(write)

    def _write(self, content: dict[str, Any]) -> None:
        data = json.dumps(content).encode()
        path = self._folder / f"{hashlib.sha256(data).hexdigest()}.json"
        if not path.exists():
            (partial := path.with_suffix(f".{os.getpid()}")).write_bytes(data)
            partial.replace(path)
