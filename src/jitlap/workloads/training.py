"""Small convolutional networks under training. A step is a pure function of a batch, the weights and the optimiser.

Their activations and pooling are smooth, so that no rounding can flip a unit at any step of a run.
"""

from __future__ import annotations

import itertools
from typing import Any

import torch
from torch.nn import functional

from jitlap.drivers.train import LOSS, STEP, WEIGHTS, TrainingWorkload
from jitlap.worker.gradients import loss_scale
from jitlap.worker.workload import Stage
from jitlap.workloads import datasets

Tensors = dict[str, torch.Tensor]

_CLASSES = 10
_LOSS_SCALE = loss_scale("fp16")
_USUAL_STEPS, _USUAL_TARGET = 200, 94.0


def mnist(steps: int = 200, batch: int = 64, target: float | None = None, data: str | None = None) -> TrainingWorkload:
    """Trains a small CNN on handwritten digits with Adam, to a target accuracy."""
    if target is None and data is None and steps >= _USUAL_STEPS:
        target = _USUAL_TARGET
    return _training(_Digits(), (batch, 1, 28, 28), steps, target, lambda: datasets.mnist(data))


def cifar(
    steps: int = 10, batch: int = 64, width: int = 32, target: float | None = None, data: str | None = None
) -> TrainingWorkload:
    """Trains a CNN with batch norm on CIFAR-10 with Nesterov momentum."""
    return _training(_Photos(width), (batch, 3, 32, 32), steps, target, lambda: datasets.cifar(data))


def _training(step: _Step, shape: tuple[int, ...], steps: int, target: float | None, data: Any) -> TrainingWorkload:
    weights = step.first_weights()
    inputs = {
        "images": torch.zeros(shape, dtype=torch.uint8),
        "labels": torch.zeros(shape[0], dtype=torch.int32),
        WEIGHTS: weights,
        "optimiser": step.first_state(weights),
    }
    stage = Stage(step, inputs, state={WEIGHTS: WEIGHTS, "optimiser": "optimiser"})
    return TrainingWorkload({STEP: stage}, options={"steps": steps, "target": target}, data=data)


class _Step(torch.nn.Module):
    """Computes in the type of `scale`. The weights, the optimiser and the loss stay in fp32."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("scale", torch.tensor([1 / 64]))

    def forward(self, images: torch.Tensor, labels: torch.Tensor, weights: Tensors, optimiser: Any) -> dict[str, Any]:
        gradients, loss = torch.func.grad_and_value(self._scaled_loss)(weights, images, labels)
        weights, optimiser = self.update(weights, {k: g / _LOSS_SCALE for k, g in gradients.items()}, optimiser)
        return {LOSS: loss / _LOSS_SCALE, WEIGHTS: weights, "optimiser": optimiser}

    def predict(self, weights: Tensors, images: torch.Tensor) -> torch.Tensor:
        dtype = self.scale.dtype
        return self.logits({k: w.to(dtype) for k, w in weights.items()}, images.to(dtype) * self.scale).float()

    def _scaled_loss(self, weights: Tensors, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        scores = self.predict(weights, images).log_softmax(1)
        is_label = labels[:, None] == torch.arange(_CLASSES, dtype=labels.dtype, device=labels.device)
        return (scores * is_label.to(scores.dtype)).sum() * (-_LOSS_SCALE / len(labels))


class _Digits(_Step):
    RATE, BETAS, EPSILON = 3e-3, (0.9, 0.999), 1e-8

    def first_weights(self) -> Tensors:
        layers = {
            "conv1": torch.nn.Conv2d(1, 16, 5),
            "conv2": torch.nn.Conv2d(16, 32, 5),
            "head": torch.nn.Linear(32 * 4 * 4, _CLASSES),
        }
        return {f"{key}_{name}": w.detach() for key, layer in layers.items() for name, w in layer.named_parameters()}

    def logits(self, weights: Tensors, features: torch.Tensor) -> torch.Tensor:
        for layer in ("conv1", "conv2"):
            features = functional.conv2d(features, weights[f"{layer}_weight"], weights[f"{layer}_bias"])
            features = functional.avg_pool2d(functional.silu(features), 2)
        return functional.linear(features.flatten(1), weights["head_weight"], weights["head_bias"])

    def first_state(self, weights: Tensors) -> dict[str, Any]:
        return {"mean": _zeros(weights), "square": _zeros(weights), "decays": torch.ones(2)}

    def update(self, weights: Tensors, gradients: Tensors, state: Any) -> tuple[Tensors, Any]:
        first, second = self.BETAS
        decays = torch.stack([state["decays"][0] * first, state["decays"][1] * second])
        mean = {k: first * state["mean"][k] + (1 - first) * g for k, g in gradients.items()}
        square = {k: second * state["square"][k] + (1 - second) * g * g for k, g in gradients.items()}
        rate, correction = self.RATE / (1 - decays[0]), 1 - decays[1]
        updated = {k: w - rate * mean[k] / ((square[k] / correction).sqrt() + self.EPSILON) for k, w in weights.items()}
        return updated, {"mean": mean, "square": square, "decays": decays}


class _Photos(_Step):
    RATE, MOMENTUM = 0.05, 0.9

    def __init__(self, width: int) -> None:
        super().__init__()
        self._widths = (3, width, 2 * width, 4 * width)

    def first_weights(self) -> Tensors:
        weights = {}
        for index, (before, after) in enumerate(itertools.pairwise(self._widths), 1):
            weights[f"conv{index}_weight"] = torch.nn.Conv2d(before, after, 3).weight.detach()
            weights[f"norm{index}_weight"], weights[f"norm{index}_bias"] = torch.ones(after), torch.zeros(after)
        return weights | {"head_weight": torch.nn.Linear(4 * self._widths[-1], _CLASSES).weight.detach()}

    def logits(self, weights: Tensors, features: torch.Tensor) -> torch.Tensor:
        features = features - 2
        for index in range(1, len(self._widths)):
            features = functional.conv2d(features, weights[f"conv{index}_weight"], padding=1)
            norm = weights[f"norm{index}_weight"], weights[f"norm{index}_bias"]
            features = functional.avg_pool2d(
                functional.silu(functional.batch_norm(features, None, None, *norm, training=True)), 2
            )
        return functional.linear(functional.avg_pool2d(features, 2).flatten(1), weights["head_weight"])

    def first_state(self, weights: Tensors) -> dict[str, Any]:
        return {"momentum": _zeros(weights)}

    def update(self, weights: Tensors, gradients: Tensors, state: Any) -> tuple[Tensors, Any]:
        momentum = {k: self.MOMENTUM * state["momentum"][k] + g for k, g in gradients.items()}
        updated = {k: w - self.RATE * (gradients[k] + self.MOMENTUM * momentum[k]) for k, w in weights.items()}
        return updated, {"momentum": momentum}


def _zeros(weights: Tensors) -> Tensors:
    return {name: torch.zeros_like(weight) for name, weight in weights.items()}
