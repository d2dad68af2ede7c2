"""Keeps a model in fp64 where its code says float32, and tracks the longest sum behind each tensor."""

import contextlib
import math
import re
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakIdKeyDictionary

_CONTRACTION = re.compile(r"(add|badd)?b?(mm|mv)|v?dot")
_ALONG_ONE_AXIS = re.compile(r"softmax|cumsum|cumprod")
_SHRINKING = re.compile(r"sum|mean|prod|norm|var|std|avg_pool|loss")


class Fp64Mode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self._lengths = WeakIdKeyDictionary()  # by storage, so that views and in-place writes carry it along

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # otherwise the first op imports Dynamo, which takes seconds

    def longest_reduction(self, tensor: torch.Tensor) -> int:
        return int(self._lengths.get(tensor.untyped_storage(), 1)) if tensor.layout == torch.strided else 1

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = op.__name__.partition(".")[0]
        if name == "_assert_tensor_metadata":
            return None
        inputs = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        # A view or an in-place op must stay on its own tensor.
        aliases = getattr(op, "is_view", False) or name.endswith("_")
        wide_args, wide_kwargs = (args, kwargs or {}) if aliases else tree_map(_widen, (args, kwargs or {}))
        result = op(*wide_args, **wide_kwargs)
        if not aliases:
            result = tree_map(_widen, result)
        outputs = [leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]
        if inputs and outputs:
            length = max(_own_length(name, args, inputs, outputs), *map(self.longest_reduction, inputs))
            for tensor in outputs:
                if tensor.layout == torch.strided:
                    self._lengths[tensor.untyped_storage()] = length
        return result


@contextlib.contextmanager
def epsilons_of(dtype: torch.dtype) -> Iterator[None]:
    """A model that asks for its type's epsilon would be another model in fp64, so it gets that of `dtype`."""
    finfo, rms_norm = torch.finfo, torch.rms_norm

    def narrow_finfo(*given: Any, **named: Any) -> Any:
        found = finfo(*given, **named)
        if found.bits != 64:
            return found
        small = {name: getattr(finfo(dtype), name) for name in ("eps", "tiny", "smallest_normal", "resolution")}
        return SimpleNamespace(min=found.min, max=found.max, bits=found.bits, dtype=found.dtype, **small)

    def narrow_rms_norm(input: Any, normalized_shape: Any, weight: Any = None, eps: float | None = None) -> Any:
        return rms_norm(input, normalized_shape, weight, finfo(torch.float32).eps if eps is None else eps)

    with mock.patch.multiple(torch, finfo=narrow_finfo, rms_norm=narrow_rms_norm):
        yield


def _widen(value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.dtype == torch.float32:
        return value.double()
    return torch.float64 if value is torch.float32 else value


def _own_length(name: str, args: Any, inputs: list[torch.Tensor], outputs: list[torch.Tensor]) -> int:
    """How many terms this op adds up for one element of its result."""
    if _CONTRACTION.fullmatch(name):
        return int(inputs[-2].shape[-1])
    if name == "convolution":
        return int(math.prod(inputs[1].shape[1:]))
    if name == "convolution_backward":
        return int(inputs[0].numel() // inputs[0].shape[1])
    if "attention" in name and len(inputs) > 1 and inputs[1].ndim > 1:
        return int(max(inputs[1].shape[-2:]))
    if _ALONG_ONE_AXIS.search(name) and inputs[0].ndim and len(args) > 1 and isinstance(args[1], int):
        return int(inputs[0].shape[args[1]])
    if _SHRINKING.search(name) and "batch_norm" not in name:
        return int(inputs[0].numel() // max(1, min(tensor.numel() for tensor in outputs)))
    return 1
