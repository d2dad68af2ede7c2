"""Finds backends, workloads and formats through entry points, without importing them."""

import functools
import importlib.metadata
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any, TypeVar

from jitlap.record.case import BASELINE
from jitlap.suite import signatures
from jitlap.suite.signatures import Signature
from jitlap.worker.backend import Backend

T = TypeVar("T")


@dataclass(frozen=True)
class Plugin:
    name: str
    target: str  # `package.module:name`
    distribution: str

    @property
    def is_built_in(self) -> bool:
        return self.distribution == "jitlap"

    @functools.cached_property
    def signature(self) -> Signature:
        return self.read(lambda path, name: signatures.signature(signatures.parse(path), name)) or Signature()

    def read(self, reader: Callable[[Path, str], T]) -> T | None:
        """What `reader` finds of it in its source file."""
        module, _, name = self.target.partition(":")
        spec = _find(module)
        try:
            return reader(Path(spec.origin), name) if spec and spec.origin else None
        except (OSError, SyntaxError, ValueError):  # the worker reports it, in the cases that use this plugin
            return None


@functools.cache
def backends() -> dict[str, Plugin]:
    return _plugins("jitlap.backends")


@functools.cache
def workloads() -> dict[str, Plugin]:
    return _plugins("jitlap.workloads")


@functools.cache
def formats() -> dict[str, Plugin]:
    return _plugins("jitlap.formats")


@functools.cache
def declared(backend: str) -> type[Backend]:
    """A stand-in for the backend's class, with the attributes that its source shows and the defaults of the rest."""
    literals: dict[str, object] = {"graph": "", "package": backend}
    if plugin := backends().get(backend):
        literals |= plugin.read(signatures.class_literals) or {}
    return type(backend, (Backend,), {key: literals[key] for key in literals.keys() & Backend.__annotations__})


def declarations(*others: str) -> dict[str, type[Backend]]:
    """Of the built-in backends and these `others`, since merely installing a plugin must change no other case."""
    return {name: declared(name) for name, plugin in backends().items() if plugin.is_built_in or name in others}


def default_backend(file_kind: str | None) -> str:
    return next((name for name, backend in declarations().items() if backend.default_for == file_kind), BASELINE)


def is_installed(backend: str) -> bool:
    """Whether this interpreter has its compiler."""
    return _find(declared(backend).package.partition(".")[0]) is not None


def backends_that(can: Callable[[type[Backend]], object]) -> str:
    """Their names, for a message."""
    *rest, last = [name for name in backends() if can(declared(name))] or ["no backend"]
    return f"{', '.join(rest)} and {last}" if rest else last


def origins(*targets: str) -> dict[str, str]:
    """Where jitlap and the top-level packages of these targets are, for a child in any interpreter."""
    places = {}
    for name in {"jitlap", *(target.partition(":")[0].partition(".")[0] for target in targets)}:
        if spec := _find(name):
            places[name] = spec.origin or next(iter(spec.submodule_search_locations or []))
    return places


@functools.cache
def _entry_points() -> Any:
    return importlib.metadata.entry_points()


def _plugins(group: str) -> dict[str, Plugin]:
    points = _entry_points().select(group=group)
    names = {owner: owner.name if owner else "" for owner in {point.dist for point in points}}  # each is slow to read
    plugins = [Plugin(point.name, f"{point.module}:{point.attr}", names[point.dist]) for point in points]
    # A built-in name always means the built-in, whatever else is installed.
    return {plugin.name: plugin for plugin in sorted(plugins, key=lambda plugin: (plugin.is_built_in, plugin.name))}


def _find(module: str) -> ModuleSpec | None:
    top, *rest = module.split(".")
    spec = importlib.util.find_spec(top)
    for part in rest:
        if spec is None or spec.submodule_search_locations is None:
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return spec
