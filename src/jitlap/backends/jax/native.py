"""A model that is written in JAX, as a flat function of arrays."""

from typing import Any

import jax
import numpy as np

from jitlap.worker import arrays, user_function
from jitlap.worker.arrays import Array
from jitlap.worker.bundle import Bundle
from jitlap.worker.errors import Failed
from jitlap.worker.user_function import Function

_ALIKE = 1e-3  # of a weight's size. Builds round their random numbers differently


class Model:
    """What it closes over stays a constant of its graph, as it does for its author."""

    def __init__(self, value: Any) -> None:
        self._function = Function.of(value)
        self._names = list(self._function.arguments)
        self._leaves, self._structure = jax.tree_util.tree_flatten(list(self._function.arguments.values()))
        self.inputs = {
            name: leaf for key, argument in self._function.arguments.items() for name, leaf in _arrays(argument, key)
        }
        self.outputs: list[str] = []  # their names, once it has been traced

    @property
    def weights(self) -> dict[str, Array]:
        return {name: arrays.tag(np.asarray(own)) for name, own in user_function.held(self._function.model, _is_array)}

    def __call__(self, *tensors: Any) -> tuple[Any, ...]:
        given = iter(tensors)
        filled = self._structure.unflatten([next(given) if _is_array(leaf) else leaf for leaf in self._leaves])
        named = _arrays(self._function(dict(zip(self._names, filled, strict=True))), "")
        self.outputs = [name or "output" for name, _ in named]
        return tuple(leaf for _, leaf in named)

    def require_weights_of(self, bundle: Bundle) -> None:
        present = self.weights
        for index, name in enumerate(bundle.weights):
            stored, own = arrays.widen(arrays.load(bundle.weight_path(index))), present.get(name)
            scale = _ALIKE * np.abs(stored[np.isfinite(stored)]).max(initial=0)
            if own is None or own.shape != stored.shape or not np.allclose(arrays.widen(own), stored, 0, scale, True):
                raise Failed(f"the workload built another {name} this time. Seed it, or pass it as an input")


def _is_array(value: object) -> bool:
    """A random key is no plain array, so it stays a constant."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biufc" or value.dtype.name == "bfloat16"
    return isinstance(value, jax.Array) and not jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def _arrays(tree: object, name: str) -> list[tuple[str, Any]]:
    def part(key: Any) -> str:
        return str(getattr(key, "key", getattr(key, "name", getattr(key, "idx", key))))

    leaves = jax.tree_util.tree_leaves_with_path(tree)
    return [(".".join(filter(None, [name, *map(part, path)])), leaf) for path, leaf in leaves if _is_array(leaf)]
