"""The training step of a model that is written in JAX, by JAX's own autodiff."""

from typing import Any

import jax
import jax.numpy as jnp

from jitlap.backends.jax.native import Model
from jitlap.worker import gradients
from jitlap.worker.bundle import GRADIENT, Recipe
from jitlap.worker.precisions import PRECISIONS


def model_of(value: Any, recipe: Recipe) -> Model:
    return TrainingStep(value, recipe.precision) if recipe.trains else Model(value)


class TrainingStep(Model):
    """The parameters are the arrays in the arguments that are trees. With no such argument, every array is one."""

    def __init__(self, value: Any, precision: str) -> None:
        super().__init__(value)
        self.precision, self._count = precision, len(self.inputs)
        floats = [name for name, array in self.inputs.items() if jnp.issubdtype(array.dtype, jnp.floating)]
        self._trained = [name for name in floats if name not in self._names] or floats
        self._places = [list(self.inputs).index(name) for name in self._trained]
        made = jax.eval_shape(super().__call__, *self.inputs.values())
        shapes = {
            name: own.shape
            for name, own in zip(self.outputs, made, strict=True)
            if jnp.issubdtype(own.dtype, jnp.floating)
        }
        self._roots, projections = gradients.roots_of(shapes, self._trained)
        self.inputs |= projections

    def __call__(self, *tensors: Any) -> tuple[Any, ...]:
        inputs, projections = list(tensors[: self._count]), tensors[self._count :]
        dtype, scale = PRECISIONS[self.precision].arithmetic.name, gradients.loss_scale(self.precision)

        def loss(trained: list[Any]) -> Any:
            given = dict(enumerate(inputs)) | dict(zip(self._places, trained, strict=True))
            made = Model.__call__(
                self, *(own.astype(dtype) if own.dtype == jnp.float32 else own for own in given.values())
            )
            roots = [made[self.outputs.index(name)].astype(jnp.float32) for name in self._roots]
            terms = [(root * own).sum() for root, own in zip(roots, projections, strict=False)] or roots
            return sum(terms) * scale, made

        slopes, made = jax.grad(loss, has_aux=True)([inputs[place] for place in self._places])
        self.outputs = [*self.outputs, *(f"{GRADIENT}.{name}" for name in self._trained)]
        return (*made, *(slope / scale for slope in slopes))
