"""Finds the files that a workload was made from, by watching what its process imports and opens."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from jitlap.worker.sources import is_local

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/run/", "/usr/share/", "/usr/lib/")
_READ_NATIVELY = ("*.safetensors", "*.h5", "*.gguf")  # their readers open files without telling Python


class Watcher:
    def __init__(self, cache: Path) -> None:
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._cache = cache
        sys.addaudithook(self._hear)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | bytes | os.PathLike):
            path, _, flags = arguments
            (self._written if flags & (os.O_WRONLY | os.O_RDWR) else self._read).add(os.path.abspath(os.fsdecode(path)))
        elif event == "os.rename":  # how downloads arrive
            self._written.add(os.path.abspath(os.fsdecode(arguments[1])))

    def add(self, path: Path) -> None:
        self._read.add(str(path))

    def sources(self) -> set[str]:
        """Every imported Python file, installed ones too, and every file of the user's that was only read."""
        ignored = (*_SYSTEM, *(os.path.join(folder, "") for folder in (str(self._cache), *_download_folders())))
        opened = {path for path in self._read - self._written if is_local(path) and not path.startswith(ignored)}
        opened = {path for path in opened if not path.endswith(".pyc") and os.path.isfile(path)}
        for folder in {Path(path).parent for path in opened}:
            opened.update(str(path) for pattern in _READ_NATIVELY for path in folder.glob(pattern))
        files = (vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__"))
        imported = {
            file
            for file in files
            if isinstance(file, str) and os.path.isabs(file) and (file.endswith(".py") or is_local(file))
        }
        scratch = os.path.join(tempfile.gettempdir(), "")
        return {path for path in opened | imported if os.path.isfile(path) and not path.startswith(scratch)}


def _download_folders() -> list[str]:
    """The hub's client keeps locks, tokens and markers there, which change with no bearing on a model."""
    hub = sys.modules.get("huggingface_hub.constants")
    return [hub.HF_HOME, hub.HF_HUB_CACHE] if hub else []
