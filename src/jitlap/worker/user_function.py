"""Calls a workload's function, and takes apart a model that it returns with no help from a framework."""

from __future__ import annotations

import functools
import inspect
import random
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jitlap.worker.bundle import TORCH, Recipe
from jitlap.worker.errors import Failed
from jitlap.worker.sources import import_file, import_object, is_local

NUMPY = "numpy"

_PACKAGES = {"torch": TORCH, "tinygrad": "tinygrad", "jax": "jax", "jaxlib": "jax"}
_DEEPEST = 12


class OtherFramework(Exception):
    """The model is written in the framework that this names."""


def find(recipe: Recipe) -> Any:
    assert recipe.function is not None
    _seed()
    if not recipe.file:
        return import_object(recipe.function)
    if (function := getattr(import_file(Path(recipe.file)), recipe.function, None)) is None:
        raise Failed(f"{recipe.file} has no function {recipe.function!r}")
    return function


def call(recipe: Recipe) -> object:
    """With every generator seeded."""
    function = find(recipe)
    _seed()
    return function(*recipe.args, **recipe.params)


def _seed() -> None:
    random.seed(0)
    np.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
    if tinygrad := sys.modules.get("tinygrad"):
        tinygrad.Tensor.manual_seed(0)


def framework_of(value: object) -> str:
    """Of what a workload's function returned: that of its first tensor, among the inputs or else in the model."""
    if not (isinstance(value, tuple | list) and len(value) == 2 and callable(value[0])) or _package(value[0]) == TORCH:
        return TORCH
    tensors = held([value[1], value[0]], lambda leaf: hasattr(type(leaf), "shape") and bool(_package(leaf)))
    if own := next(filter(None, (_package(tensor) for _, tensor in tensors)), None):
        return own
    if not any(isinstance(leaf, np.ndarray) for _, leaf in leaves(value[1])):
        return TORCH
    uses_jax = "jax" in sys.modules and (_package(value[0]) or any(held(value[0], _is_of_jax)))
    return "jax" if uses_jax else NUMPY


def _package(value: object) -> str | None:
    packages = (str(kind.__module__).partition(".")[0] for kind in type(value).__mro__)
    return next(filter(None, map(_PACKAGES.get, packages)), None)


def _is_of_jax(value: object) -> bool:
    return isinstance(value, types.ModuleType) and value.__name__.partition(".")[0] == "jax"


def reference_recipe(recipe: Recipe) -> Recipe:
    """Of the function that the setting `reference` names. It gets those of the workload's params that it takes."""
    file, _, function = str(recipe.reference).rpartition(":")
    parameters = inspect.signature(find(Recipe(function, file))).parameters
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
    params = {name: value for name, value in recipe.params.items() if takes_any or name in parameters}
    return Recipe(function, file, [], params, recipe.precision, trains=recipe.trains, vary=recipe.vary)


def argument_names(function: Any, count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [own.name for own in parameters if own.kind in (own.POSITIONAL_ONLY, own.POSITIONAL_OR_KEYWORD)]
    return [names[index] if index < len(names) else f"arg{index}" for index in range(count)]


@dataclass(frozen=True)
class Function:
    """A model that is any callable, and its arguments by name."""

    model: Callable[..., Any]
    arguments: dict[str, Any]
    by_name: bool

    @classmethod
    def of(cls, value: Any) -> Function:
        model, inputs = value
        if isinstance(inputs, Mapping):
            return cls(model, dict(inputs), True)
        inputs = inputs if isinstance(inputs, Sequence) else (inputs,)
        return cls(model, dict(zip(argument_names(model, len(inputs)), inputs, strict=True)), False)

    def __call__(self, arguments: Mapping[str, Any]) -> Any:
        return self.model(**arguments) if self.by_name else self.model(*arguments.values())


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The values inside nested tuples, lists and dicts, each with a dotted name."""
    if not isinstance(value, Mapping | tuple | list):
        yield name or "output", value
        return
    for key, child in _items(value):
        yield from leaves(child, f"{name}.{key}" if name else str(key))


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """The same nest with each leaf changed, in the order of `leaves`."""
    if isinstance(value, Mapping):
        return {key: mapped(change, child) for key, child in value.items()}
    if not isinstance(value, tuple | list):
        return change(value)
    children = [mapped(change, child) for child in value]
    return type(value)(*children) if hasattr(value, "_fields") else type(value)(children)


def held(model: object, is_wanted: Callable[[Any], bool]) -> Iterator[tuple[str, Any]]:
    """What a model can reach through its attributes, its closure and the globals that its own code names."""
    seen: dict[int, object] = {}

    def walk(value: object, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
        if id(value) in seen or len(path) > _DEEPEST:
            return
        seen[id(value)] = value
        if is_wanted(value):
            yield ".".join(filter(None, path)), value
            return
        for key, child in _inside(value):
            yield from walk(child, (*path, str(key)))

    return walk(model, ())


def _items(value: Any) -> Any:
    return (
        value.items()
        if isinstance(value, Mapping)
        else zip(getattr(value, "_fields", range(len(value))), value, strict=True)
    )


def _inside(value: Any) -> Any:
    if isinstance(value, Mapping | tuple | list):
        return _items(value)
    if isinstance(value, functools.partial):
        return [("", value.func), *enumerate(value.args), *value.keywords.items()]
    if isinstance(value, types.MethodType):
        return [("", value.__self__), ("", value.__func__)]
    if isinstance(value, types.FunctionType):
        return _captured(value)
    if isinstance(value, types.ModuleType | type):
        return []
    methods = [("", member) for member in vars(type(value)).values() if isinstance(member, types.FunctionType)]
    return [*getattr(value, "__dict__", {}).items(), *methods]


def _captured(function: types.FunctionType) -> list[tuple[str, Any]]:
    code, captured = function.__code__, []
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            captured.append((name, cell.cell_contents))
        except ValueError:  # it was never assigned
            continue
    names = _names(code) if is_local(code.co_filename) else []
    captured += [(name, function.__globals__[name]) for name in names if name in function.__globals__]
    defaults = [(f"default{index}", value) for index, value in enumerate(function.__defaults__ or ())]
    return [*captured, *defaults, *(function.__kwdefaults__ or {}).items()]


def _names(code: types.CodeType) -> list[str]:
    return [
        *code.co_names,
        *(name for own in code.co_consts if isinstance(own, types.CodeType) for name in _names(own)),
    ]
