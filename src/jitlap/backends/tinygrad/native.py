"""A model that is written in tinygrad, as a flat function of tensors."""

from collections.abc import Callable
from typing import Any

from jitlap.worker import arrays, user_function
from jitlap.worker.arrays import Array
from jitlap.worker.bundle import Bundle
from jitlap.worker.errors import Failed
from jitlap.worker.user_function import Function


class Model:
    def __init__(self, tiny: Any, value: Any) -> None:
        self._tiny, self._function = tiny, Function.of([getattr(value[0], "fxn", value[0]), value[1]])
        self.inputs = self._tensors(self._function.arguments)
        self.weights: dict[str, Any] = {}
        for name, weight in user_function.held(self._function.model, self._is_tensor):
            while name in self.weights:
                name += "'"
            self.weights[name] = weight

    def __call__(self, *tensors: Any) -> dict[str, Any]:
        """The model's own JITs stand aside, since one cannot run inside another."""
        given = iter(tensors)
        filled = user_function.mapped(
            lambda own: next(given) if self._is_tensor(own) else own, self._function.arguments
        )
        with self._tiny.Context(JIT=0):
            return self._tensors(self._function(filled))

    def load(self, bundle: Bundle, upload: Callable[[Array], Any]) -> None:
        """Another build may draw other weights from the same seed."""
        for index, name in enumerate(bundle.weights):
            stored, weight = arrays.load(bundle.weight_path(index)), self.weights.get(name)
            if weight is None or tuple(weight.shape) != stored.shape:
                raise Failed(
                    f"the workload built another model with this build: its weight {name} is missing or has a new "
                    "shape. Make the model depend only on its params and files"
                )
            weight.replace(upload(stored))

    def _is_tensor(self, value: object) -> bool:
        return isinstance(value, self._tiny.Tensor)

    def _tensors(self, value: object) -> dict[str, Any]:
        return {name: leaf for name, leaf in user_function.leaves(value) if self._is_tensor(leaf)}
