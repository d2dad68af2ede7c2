"""Finds backends, workloads and formats through entry points, without importing them."""

import functools
import importlib.metadata
import importlib.util
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from jitlap.suite import signatures
from jitlap.suite.signatures import Signature


@dataclass(frozen=True)
class Plugin:
    name: str
    target: str  # `package.module:name`
    distribution: str

    @functools.cached_property
    def signature(self) -> Signature:
        module, _, name = self.target.partition(":")
        spec = _find(module)
        try:
            return (
                signatures.signature(signatures.parse(Path(spec.origin)), name) if spec and spec.origin else Signature()
            )
        except (OSError, SyntaxError, ValueError):  # the worker reports it, in the cases that use this plugin
            return Signature()


@functools.cache
def backends() -> dict[str, Plugin]:
    return _plugins("jitlap.backends")


@functools.cache
def workloads() -> dict[str, Plugin]:
    return _plugins("jitlap.workloads")


@functools.cache
def formats() -> dict[str, Plugin]:
    return _plugins("jitlap.formats")


def origins(*targets: str) -> dict[str, str]:
    """Where jitlap and the top-level packages of these targets are, for a child in any interpreter."""
    found = {}
    for name in {"jitlap", *(target.partition(":")[0].partition(".")[0] for target in targets)}:
        if spec := _find(name):
            found[name] = spec.origin or next(iter(spec.submodule_search_locations or []))
    return found


def _plugins(group: str) -> dict[str, Plugin]:
    points = importlib.metadata.entry_points(group=group)
    plugins = [Plugin(p.name, f"{p.module}:{p.attr}", p.dist.name if p.dist else "") for p in points]
    # A built-in name always means the built-in, whatever else is installed.
    return {plugin.name: plugin for plugin in sorted(plugins, key=lambda p: (p.distribution == "jitlap", p.name))}


def _find(module: str) -> ModuleSpec | None:
    top, *rest = module.split(".")
    spec = importlib.util.find_spec(top)
    for part in rest:
        if spec is None or spec.submodule_search_locations is None:
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return spec
