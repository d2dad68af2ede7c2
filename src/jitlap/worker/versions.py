"""Which build of a compiler is here, and whether an error comes of its adapter not knowing that build."""

from __future__ import annotations

import importlib
import importlib.util
import re
import sys
import traceback
from pathlib import Path

from jitlap.worker.backend import Backend
from jitlap.worker.errors import Failed, Unavailable, Unsupported, describe
from jitlap.worker.sampling import module_of

_RANGES = "docs/backends.md has the versions that it knows"
_LOOK_UPS = ("__getattr__", "getattr", "__getattribute__")
_PASSING_ON = ("importlib", "unittest.mock", "contextlib", "jitlap.worker.sources")
_OTHER_SIGNATURE = re.compile(r"\bargument|not (callable|subscriptable|iterable)")


def imported(package: str) -> str | None:
    """The version of the copy that was imported. An installed distribution counts only if that copy is its own."""
    module = importlib.import_module(package)
    if version := getattr(module, "__version__", None):
        return str(version)
    if module.__file__ is None:
        return None
    file = Path(module.__file__)
    root = file.parents[package.count(".") + (file.name == "__init__.py")]
    metadata = importlib.import_module("importlib.metadata")  # which would be a sixth of a small worker's start
    for distribution in metadata.distributions(path=[str(root)]):
        if f"{file.relative_to(root).as_posix()}," in (distribution.read_text("RECORD") or ""):
            return str(distribution.version)
    return None


def number(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def refuse_older(package: str, oldest: str) -> None:
    """A compiler that is not imported yet, or a checkout that has no version, gets its chance."""
    if package.partition(".")[0] in sys.modules and importlib.util.find_spec(package):
        version = imported(package)
        if version and number(version) < number(oldest)[: len(number(version))]:
            raise Unavailable(f"jitlap knows {package} from version {oldest}, and this is {version}. Use a newer one")


def as_mismatch(error: BaseException, adapter: type[Backend] | None, is_inspecting: bool) -> BaseException:
    """Adapters use private names. One that has changed is no failure of the compiler.

    Nor is any error in an adapter's own code while it reads kernels or profiles.
    """
    frames = [
        frame
        for frame, _ in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_name not in _LOOK_UPS and not module_of(frame).startswith(_PASSING_ON)
    ]
    home = module_of(frames[-1]) if frames else ""
    if not (home.startswith("jitlap.backends.") or (adapter and home == adapter.__module__)):
        return error
    if isinstance(error, ModuleNotFoundError):
        parent = (error.name or "").rpartition(".")[0]
        is_mismatch = bool(getattr(sys.modules.get(parent), "__file__", None))  # or else a package is missing
    elif isinstance(error, TypeError) and _OTHER_SIGNATURE.search(str(error)):
        is_mismatch = True
    else:
        is_ours = isinstance(error, Failed | Unavailable | Unsupported | MemoryError)
        is_mismatch = isinstance(error, AttributeError | ImportError) or (is_inspecting and not is_ours)
    if not is_mismatch:
        return error
    what = "cannot read the kernels of" if is_inspecting else "does not know"
    compiler = adapter.package if adapter else "the compiler"
    return Unavailable(f"jitlap's adapter {what} this build of {compiler} ({describe(error)['message']}). {_RANGES}")
