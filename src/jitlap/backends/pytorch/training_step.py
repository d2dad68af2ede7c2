"""A module's training step as users write it: the forward pass, and then `backward()`."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch

from jitlap.backends.pytorch import torch_model
from jitlap.worker.bundle import GRADIENT
from jitlap.worker.gradients import loss_scale
from jitlap.worker.workload import Stage, Step


def flat_call(stage: Stage, function: Callable[..., Any], precision: str, device: str = "cpu") -> Callable[..., Any]:
    """What one call of the stage does with `function`, which stands for its module."""
    call = torch_model.flat_call(stage, function)
    return TrainingStep(stage, call, precision, device) if isinstance(stage, Step) else call


def parameters(stage: Stage) -> dict[str, torch.Tensor]:
    """Those that ask for a gradient, by the names that their gradients get."""
    inputs = dict(torch_model.input_tensors(stage))
    return {
        f"self.{name}" if name in inputs else name: weight
        for name, weight in torch_model.own_weights(stage).items()
        if weight.requires_grad and weight.is_leaf
    }


class TrainingStep:
    """Takes the module's inputs and then the projections. Gives its outputs and then the gradients."""

    def __init__(self, step: Step, call: Callable[..., Any], precision: str, device: str) -> None:
        self._step, self._call = step, call
        names, weights = [name for name, _ in torch_model.input_tensors(step, with_projections=False)], parameters(step)
        self._count = len(names)
        self._asking = {at: names.index(name) for at, name in enumerate(step.gradients) if name in names}
        self._leaves = list(map(weights.get, step.gradients))
        dtype, self._scale = torch_model.DTYPES[precision], loss_scale(precision)
        self._autocast = torch.autocast(device, dtype) if dtype.itemsize == 2 else contextlib.nullcontext()

    def __call__(self, *given: torch.Tensor) -> Any:
        return self.backward(self.forward(*given))

    def forward(self, *given: torch.Tensor) -> Any:
        leaves: list[Any] = self._leaves.copy()
        for at, index in self._asking.items():
            leaves[at] = given[index].requires_grad_()
        for leaf in leaves:
            leaf.grad = None
        with torch.enable_grad(), self._autocast:
            return self._call(*given[: self._count]), given[self._count :], leaves

    def backward(self, pending: Any) -> Any:
        result, projections, leaves = pending
        outputs = dict(torch_model.tensors(result))
        roots = [outputs[name] for name in self._step.roots]
        starts = [
            own.to(root.dtype) for own, root in zip(projections or map(torch.ones_like, roots), roots, strict=True)
        ]
        torch.autograd.backward(roots, starts if self._scale == 1 else [start * self._scale for start in starts])
        gradients = [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]
        if self._scale != 1:
            gradients = [gradient / self._scale for gradient in gradients]
        return {"": result, GRADIENT: dict(zip(self._step.gradients, gradients, strict=True))}
