"""The training step of a model that is written in tinygrad, by tinygrad's own autodiff."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

from jitlap.backends.tinygrad import versions
from jitlap.backends.tinygrad.native import Model
from jitlap.worker import gradients
from jitlap.worker.bundle import GRADIENT, WRITTEN, Recipe
from jitlap.worker.precisions import PRECISIONS


def model_of(tiny: Any, value: Any, recipe: Recipe) -> Model:
    return TrainingStep(tiny, value, recipe.precision) if recipe.trains else Model(tiny, value)


class TrainingStep(Model):
    """It returns what it would leave in the buffers, so that every call starts from the same ones."""

    def __init__(self, tiny: Any, value: Any, precision: str) -> None:
        super().__init__(tiny, value)
        self.precision, self._names = precision, list(self.inputs)
        with self._training(tiny.dtypes.float32):
            made = {
                name: own for name, own in super().__call__(*self.inputs.values()).items() if own.is_floating_point()
            }
            reached = {node for own in made.values() for node in own.uop.toposort()}
        used = {name: own for name, own in self.weights.items() if own.uop in reached}
        self.trained = [name for name, own in used.items() if own.is_floating_point() and versions.is_parameter(own)]
        self._asking = [
            name
            for name, own in self.inputs.items()
            if own.is_floating_point() and (getattr(own, "requires_grad", False) or not self.trained)
        ]
        self._roots, projections = gradients.roots_of(
            {name: own.shape for name, own in made.items()}, self.trained + self._asking
        )
        self.inputs |= {name: tiny.Tensor(array) for name, array in projections.items()}

    def __call__(self, *tensors: Any) -> dict[str, Any]:
        given, projections = dict(zip(self._names, tensors, strict=False)), tensors[len(self._names) :]
        dtype, scale = (
            getattr(self._tiny.dtypes, PRECISIONS[self.precision].arithmetic.name),
            gradients.loss_scale(self.precision),
        )
        with self._training(dtype) as firsts:
            made = super().__call__(*(self._cast(own, dtype) for own in given.values()))
            buffers = {name: own for name, own in self.weights.items() if not versions.is_parameter(own)}
            written = {WRITTEN + name: self._tiny.Tensor(own.uop) for name, own in buffers.items()}
        roots = [made[name].float() for name in self._roots]
        terms = [(root * own).sum() for root, own in zip(roots, projections, strict=False)] or roots
        leaves = {name: firsts[name] for name in self.trained} | {name: given[name] for name in self._asking}
        slopes = (sum(terms[1:], terms[0]) * scale).gradient(*leaves.values())
        return made | written | {f"{GRADIENT}.{name}": own / scale for name, own in zip(leaves, slopes, strict=True)}

    def _cast(self, tensor: Any, dtype: Any) -> Any:
        return tensor.cast(dtype) if tensor.dtype == self._tiny.dtypes.float32 else tensor

    @contextlib.contextmanager
    def _training(self, dtype: Any) -> Iterator[dict[str, Any]]:
        """With dropout off, the parameters cast, and copies for the buffers. Gives the weights as they were."""
        firsts = {name: self._tiny.Tensor(own.uop) for name, own in self.weights.items()}
        for name, own in self.weights.items():
            own.replace(self._cast(firsts[name], dtype) if versions.is_parameter(own) else firsts[name].clone())
        with versions.training(self._tiny), mock.patch.object(self._tiny.Tensor, "dropout", lambda own, *_, **__: own):
            yield firsts
        for name, own in self.weights.items():
            own.replace(firsts[name])
