"""Recognises a PyTorch module that its user has quantised."""

from dataclasses import replace

import torch

from jitlap.backends.pytorch import torch_model
from jitlap.bundle.pytorch.reference import Modules
from jitlap.worker.bundle import Bundle, Quantised
from jitlap.worker.workload import Workload


def recognised(workload: Workload) -> Quantised | None:
    layers = [layer for stage in workload.stages.values() for layer in stage.module.modules()]
    weights = [weight for layer in layers for weight in layer._parameters.values()]
    codes = [getattr(layer.forward, "__code__", None) for layer in layers]
    if any(type(weight).__module__.startswith("torchao.") for weight in weights):
        form = "torchao"
    elif any(code and "quantized_decomposed" in code.co_names for code in codes):
        form = "PT2E"
    else:
        return None
    integers = [own for own in torch_model.weights(workload).values() if own.dtype in (torch.int8, torch.uint8)]
    largest = max(integers, key=torch.numel, default=torch.zeros(1))
    span = int(largest.max()) - int(largest.min())
    return Quantised("w4" if span < 16 or largest.dtype == torch.uint8 else "w8", form, may_saturate=span > 128)


def with_roundings(modules: Modules, bundle: Bundle) -> Quantised:
    """A pass shows whether it also quantises its activations."""
    from jitlap.bundle.quantised.rounding_mode import Rounding

    assert bundle.quantised is not None
    with Rounding() as rounding:
        modules.observe(bundle, bundle.recipe.precision, lambda *_: None)
    if rounding.count:
        return replace(bundle.quantised, scheme="int8", rounds_activations=True)
    return replace(bundle.quantised, may_saturate=False)
