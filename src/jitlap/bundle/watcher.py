"""Finds the files that a workload was made from, by watching what its process imports and opens."""

import contextlib
import importlib.util
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from jitlap.worker.sources import READS, is_local

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/run/", "/usr/share/", "/usr/lib/")
_SEARCHES_FOR_MODULES = re.compile(r"importlib|pkgutil|pkg_resources")
_READ_NATIVELY = ("*.safetensors", "*.h5", "*.gguf")  # their readers open files without telling Python


class Watcher:
    def __init__(self, cache: Path) -> None:
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._named: set[str] = set()
        self._cache = cache
        sys.addaudithook(self._hear)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | bytes | os.PathLike):
            path, _, flags = arguments
            (self._written if flags & (os.O_WRONLY | os.O_RDWR) else self._read).add(os.path.abspath(os.fsdecode(path)))
        elif event in ("os.listdir", "os.scandir") and not isinstance(arguments[0], int):
            if not _SEARCHES_FOR_MODULES.search(sys._getframe(1).f_code.co_filename):
                self._read.add(os.path.abspath(os.fsdecode(arguments[0] or ".")))
        elif event == READS:
            self._named.add(arguments[0])
        elif event == "os.rename":  # how downloads arrive
            self._written.add(os.path.abspath(os.fsdecode(arguments[1])))

    def add(self, path: Path) -> None:
        self._read.add(str(path))

    def hub_models(self) -> list[str]:
        found = (re.match(r"(.*/models--[^/]+)/snapshots/", path) for path in list(self._read))
        return sorted({match[1] for match in found if match})

    def sources(self) -> set[str]:
        """Every imported Python file, installed ones too, and every file or folder of the user's that was only read."""
        ignored = (*_SYSTEM, *(os.path.join(folder, "") for folder in (str(self._cache), *_download_folders())))
        read = {_source_of(path) for path in self._read - self._written}
        opened = {path for path in read if is_local(path) and not os.path.join(path, "").startswith(ignored)}
        for folder in {Path(path).parent for path in opened if os.path.isfile(path)}:
            opened.update(str(path) for pattern in _READ_NATIVELY for path in folder.glob(pattern))
        files = (vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__"))
        imported = {
            file
            for file in files
            if isinstance(file, str) and os.path.isabs(file) and (file.endswith(".py") or is_local(file))
        }
        scratch = os.path.join(tempfile.gettempdir(), "")
        kept = (path for path in opened | imported | self._named if not path.startswith(scratch))
        return {path for path in kept if os.path.isfile(path) or os.path.isdir(path)}


def _source_of(path: str) -> str:
    """A module that is loaded by its path may be read only as cached bytecode."""
    with contextlib.suppress(ValueError):
        return importlib.util.source_from_cache(path) if path.endswith(".pyc") else path
    return path


def _download_folders() -> list[str]:
    """The hub's client keeps locks, tokens and markers there, which change with no bearing on a model."""
    hub = sys.modules.get("huggingface_hub.constants")
    return [hub.HF_HOME, hub.HF_HUB_CACHE] if hub else []
