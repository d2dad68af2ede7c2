"""Quantises the weights of a workload's linear layers and convolutions."""

from typing import Any

import torch
from torchao.quantization.quant_primitives import MappingType, choose_qparams_affine, quantize_affine

from jitlap.backends.pytorch import quantised
from jitlap.worker.errors import Unsupported
from jitlap.worker.precisions import Scheme
from jitlap.worker.workload import Workload


class Weights:
    """At first each layer has the float values that its integers stand for, which a reference runs on fastest."""

    def __init__(self, workload: Workload, scheme: Scheme, notes: list[str]) -> None:
        self._scheme = scheme
        self._held = {layer: self._round(layer) for layer in quantised.weighted_layers(workload)}
        if not self._held:
            raise Unsupported(
                "the model has no linear layer or convolution whose weight could be quantised, such as nn.Linear"
            )
        if wider := sum(quantised.fitted(scheme, own.shape[1]) != scheme for own, _ in self._held.values()):
            notes.append(
                f"{wider} of its layers keep 8 bits, as their weights do not divide into groups of {scheme.group}"
            )
        self.bytes_saved = sum(own.numel() // 2 for own, scales in self._held.values() if scales.ndim == 2)
        """By packing two weights into a byte, which a bundle does not."""

    def _round(self, layer: Any) -> tuple[torch.Tensor, torch.Tensor]:
        rows = quantised.by_channel(layer).float().contiguous()
        scheme = quantised.fitted(self._scheme, rows.shape[1])
        block, half = (1, scheme.group or rows.shape[1]), 1 << scheme.weight_bits - 1
        scales, zeros = choose_qparams_affine(rows, MappingType.SYMMETRIC, block, torch.int8, -half, half - 1)
        integers = quantize_affine(rows, block, scales, zeros, torch.int8, -half, half - 1)
        values = (integers.reshape(scales.numel(), -1) * scales.reshape(-1, 1)).reshape(rows.shape)
        # A new parameter, since an embedding that shares the old one stays in float.
        layer.weight = torch.nn.Parameter(quantised.from_channels(layer, values, layer.weight.shape).contiguous())
        return integers, scales.reshape(len(rows), -1) if scheme.group else scales.flatten()

    def hold_integers(self) -> None:
        for layer, (integers, scales) in self._held.items():
            quantised.hold_integers(layer, self._scheme)
            layer.integers, layer.scales = integers, scales
