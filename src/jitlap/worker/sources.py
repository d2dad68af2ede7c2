"""Tells the user's own source files from installed ones, and imports them."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import importlib.util
import os
import re
import site
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from importlib import machinery
from pathlib import Path
from types import CodeType, ModuleType

IMPORT_ROOTS = "JITLAP_IMPORT_ROOTS"
"""The variable that says how many folders at the start of PYTHONPATH are a checkout's."""

LAST_ROOTS = "JITLAP_LAST_ROOTS"  # they follow all that is installed, so that no compiler comes from them

CHECKOUT = "JITLAP_CHECKOUT"
"""The variable that names the top of the case's checkout."""

READS = "jitlap.reads"
"""An audit event by which a workload names a file that it reads without telling Python."""

# Another environment's packages may be on the path too, as under Nix or `uv run --with`.
_PACKAGE_FOLDER = re.compile(r"/(site|dist)-packages/")

_imported: list[ModuleType] = []


@functools.cache
def _other_folders(in_child: bool) -> tuple[str, ...]:
    folders = [
        *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib")),
        *site.getsitepackages(),
        site.getusersitepackages(),
        str(Path(__file__).parents[1]),
        *([tempfile.gettempdir()] if in_child else []),  # its own scratch folder
    ]
    return tuple(os.path.join(spell(folder), "") for folder in folders for spell in (str, os.path.realpath))


def is_local(path: str, in_child: bool = True) -> bool:
    """Whether a path is the user's own, as opposed to part of Python, an installed package or jitlap."""
    path = os.path.join(path, "")
    return os.path.isabs(path) and not (path.startswith(_other_folders(in_child)) or _PACKAGE_FOLDER.search(path))


def installed_release(package: str) -> machinery.ModuleSpec | None:
    """The copy that was installed as files, as opposed to a checkout that is on the path or linked."""
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    folders = [folder for folder in sys.path if _PACKAGE_FOLDER.search(f"{folder}/") and folder not in given]
    spec = machinery.PathFinder.find_spec(package, folders)
    return spec if spec and spec.origin else None


def moved(path: str, old: str | None, new: str | None) -> str:
    """The same place under the folder `new`, for a path under `old`."""
    return new + path[len(old) :] if old and new and f"{path}/".startswith(f"{old}/") else path


class _SourceLoader(machinery.SourceFileLoader):
    """Ignores cached bytecode, which Python takes for current after an edit of equal size within one second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


def _find_local(folder: str) -> machinery.FileFinder:
    if not (os.path.isdir(folder) and is_local(os.path.abspath(folder))):
        raise ImportError("not a folder of the user's")
    return machinery.FileFinder(
        folder,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (_SourceLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )


def import_file(path: Path) -> ModuleType:
    """Imports a file so that it finds its neighbours, the package around it and the working directory."""
    if known := next((module for module in _imported if module.__file__ == str(path)), None):
        return known  # a second import would define its custom ops twice
    sys.path_hooks.insert(0, _find_local)
    sys.path_importer_cache.clear()
    package: list[str] = []
    root = path.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        package.insert(0, root.name)
        root = root.parent
    # A checkout's modules come first, even for a file that lies in the working tree.
    sys.path.insert(int(os.environ.get(IMPORT_ROOTS, 0)), str(root))
    sys.path += filter(None, os.environ.get(LAST_ROOTS, "").split(os.pathsep))
    sys.path += [str(path.parent), os.getcwd()]
    if package and path.stem.isidentifier():
        return importlib.import_module(".".join([*package, path.stem]))

    name = path.stem if path.stem.isidentifier() and path.stem not in sys.modules else "jitlap_workload"
    spec = importlib.util.spec_from_file_location(name, path, loader=_SourceLoader(name, str(path)))
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    _imported.append(module)
    return module


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Imports make many objects and little garbage, so the collector's sweeps would take a fifth of their time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # with the next line, this makes them old at once, or the next sweep would go through them all
        gc.unfreeze()
        if was_on:
            gc.enable()


def import_object(target: str) -> object:
    """The object that `package.module:name` names."""
    module, _, name = target.partition(":")
    return functools.reduce(getattr, name.split("."), importlib.import_module(module))


def frames_in(stack: str) -> list[tuple[str, int]]:
    """The files and lines of a printed traceback."""
    return [(file, int(line)) for file, line in re.findall(r'File "([^"]+)", line (\d+)', stack)]


def user_frame(frames: list[tuple[str, int]]) -> tuple[str, int] | None:
    """The innermost of the user's own code, or else of a library of models. They go from the outside in."""
    others = [
        frame for frame in frames if not re.search(r"/(torch|torchax|jax|jitlap|python3[\d.]*)/[^-]*$|^<", frame[0])
    ]
    return next(reversed([frame for frame in frames if is_local(frame[0])] or others), None)
