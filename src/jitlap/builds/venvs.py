"""Builds the environment that a `pip` setting asks for, with uv."""

import contextlib
import importlib.metadata
import os
import re
import sys
import tempfile
from pathlib import Path
from urllib.parse import unquote

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from jitlap.children import environment
from jitlap.children.launch import Launcher
from jitlap.record.case import Settings
from jitlap.suite import registry, requirements
from jitlap.worker.protocol import Lengthy

# uv reads none of pip's variables. Each is given with the separator that uv wants in a list.
_FROM_PIP = {"INDEX_URL": " ", "EXTRA_INDEX_URL": " ", "FIND_LINKS": ","}
_NOT_SOURCES = {".git", ".jitlap", "__pycache__", "build"}


def arguments(launcher: Launcher) -> list[str]:
    return requirements.anchored(str(launcher.case.settings["pip"]), launcher.case.folder)


def resolve(launcher: Launcher) -> list[str]:
    """The requirements as they come out today."""
    if requirements.are_pinned(given := arguments(launcher)):
        return given
    with tempfile.TemporaryDirectory(prefix="jitlap-") as empty:
        options = ["--dry-run", "--refresh", "--python", launcher.python, "--target", empty]
        printed = _uv(launcher, "resolving the requirements", "pip", "install", *options, *given)
    return re.findall(r"^ \+ (.+)$", printed, re.MULTILINE)


def local_versions(resolved: list[str]) -> list[int]:
    """The last change to each wheel or folder among them, since those change without a new version."""
    versions = []
    for path in (unquote(match[1]) for line in resolved if (match := re.search(r"file://([^\s)]+)", line))):
        times = [os.stat(path).st_mtime_ns] if os.path.isfile(path) else []
        for parent, folders, files in os.walk(path):
            folders[:] = [name for name in folders if name not in _NOT_SOURCES and not name.endswith(".egg-info")]
            times += [os.lstat(os.path.join(parent, name)).st_mtime_ns for name in files]
        versions.append(max(times, default=0))
    return versions


def needs(settings: Settings) -> list[str]:
    """What a worker needs beside its compiler."""
    if "command" in settings:
        return []
    backend = registry.declared(str(settings["backend"]))
    from_hub = backend.graph == "module" and not re.search(r"\.(py:|pt2$)", str(settings["workload"]))
    return ["numpy", *backend.needs, *(["transformers"] if from_hub else [])]


def make(launcher: Launcher, resolved: list[str], folder: Path) -> None:
    doing = Lengthy("installing the requirements")
    _uv(launcher, doing, "venv", "--no-project", "--python", launcher.python, folder)
    # Without bytecode, the first import would take seconds longer than the later ones.
    install: list[str | Path] = ["pip", "install", "--compile-bytecode", "--python", folder / "bin" / "python"]
    pins = [line for line in resolved if "==" in line and " " not in line]
    local = [f"--reinstall-package={re.split('[ =]', line)[0]}" for line in resolved if "file://" in line]
    _uv(launcher, doing, *install, *arguments(launcher), *pins, *local)
    present = {canonicalize_name(line.partition("==")[0]) for line in packages(folder)}
    if missing := [_like_ours(name, launcher) for name in needs(launcher.case.settings) if name not in present]:
        _uv(launcher, doing, *install, *missing)


def packages(folder: Path) -> list[str]:
    installed = importlib.metadata.distributions(path=[str(path) for path in folder.glob("lib/*/site-packages")])
    return sorted(f"{distribution.name}=={distribution.version}" for distribution in installed)


def _like_ours(name: str, launcher: Launcher) -> str:
    """So that environments built on different days differ only in what was asked for."""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        if launcher.python == sys.executable:
            return f"{name}=={importlib.metadata.version(name).partition('+')[0]}"
    return name


def uv_environment() -> dict[str, str]:
    variables = environment.for_tools()
    for name, separator in _FROM_PIP.items():
        if value := variables.get(f"PIP_{name}"):
            variables.setdefault(f"UV_{name}", separator.join(value.split()))
    return variables | {"UV_PYTHON_DOWNLOADS": "never", "UV_NO_WRAP": "1", "UV_NO_PROGRESS": "1"}


def _uv(launcher: Launcher, doing: str, *given: str | Path) -> str:
    lines: list[bytes] = []
    launcher.run(
        [find_uv_bin(), *given], launcher.case.folder, "install", doing, uv_environment(), on_line=lines.append
    )
    return b"".join(lines).decode(errors="replace")
