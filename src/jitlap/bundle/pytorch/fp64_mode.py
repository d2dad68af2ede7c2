"""Keeps a model in fp64 where its code asks for less, and tracks what went into each tensor."""

import contextlib
import functools
import itertools
import math
import operator
import re
from collections.abc import Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakIdKeyDictionary

from jitlap.analysis.correctness.vacuity import Lineage
from jitlap.bundle.pytorch.torch_selections import Selections

# A compiler may skip a model's own rounding to half precision, so that counts as eager's error.
_WIDER = dict.fromkeys((torch.float32, torch.float16, torch.bfloat16), torch.float64)
_WIDER[torch.complex64] = torch.complex128
_CONTRACTION = re.compile(r"(add|badd)?b?(mm|mv)|v?dot")
_ALONG_ONE_AXIS = re.compile(r"softmax|cumsum|cumprod")
_SHRINKING = re.compile(r"sum|mean|prod|norm|var|std|avg_pool|loss")
_WORK = re.compile(rf"^({_CONTRACTION.pattern})$|convolution|attention|pool|transformer|rnn|lstm")
_SQUASHING = re.compile(r"tanh|sigmoid|(?<!log_)softmax|clamp|erf|atan")
_ONLY_SHAPED_BY = re.compile(r"_like$|^new_")


class Fp64Mode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, selections: Selections | None = None) -> None:
        super().__init__()
        self._selections, self._work = selections, itertools.count()
        self._lineages = WeakIdKeyDictionary()  # by storage, so that views and in-place writes carry it along
        self._numbers = Lineage()  # of all that the model has taken out of tensors

    def lineage(self, tensor: torch.Tensor) -> Lineage:
        known = self._lineages.get(tensor.untyped_storage()) if tensor.layout == torch.strided else None
        return known or Lineage()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = op.__name__.partition(".")[0]
        if name == "_assert_tensor_metadata":
            return None
        inputs = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        # A view or an in-place op must stay on its own tensor.
        aliases = getattr(op, "is_view", False) or name.endswith("_") or "out" in (kwargs or {})
        wide_args, wide_kwargs = (args, kwargs or {}) if aliases else tree_map(_widen, (args, kwargs or {}))
        result = op(*wide_args, **wide_kwargs)
        if not aliases:
            result = tree_map(_widen, result)
        if self._selections:
            self._selections.see(op, name, wide_args, wide_kwargs, result)
        self._trace(name, args, inputs, [leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)])
        return result

    def _trace(self, name: str, args: Any, inputs: list[torch.Tensor], outputs: list[torch.Tensor]) -> None:
        lineage = functools.reduce(operator.or_, map(self.lineage, inputs), Lineage())
        if name == "scalar_tensor":
            lineage = self._numbers
        elif _ONLY_SHAPED_BY.search(name):
            return
        elif inputs and outputs:
            work = 1 << next(self._work) if _WORK.search(name) else 0
            lineage |= Lineage(_own_length(name, args, inputs, outputs), work, bool(_SQUASHING.search(name)))
        else:
            self._numbers |= lineage
        for tensor in outputs:
            if tensor.layout == torch.strided:
                own = lineage if tensor.is_floating_point() else replace(lineage, is_squashed=False)
                self._lineages[tensor.untyped_storage()] = own


@contextlib.contextmanager
def epsilons_of(dtype: torch.dtype) -> Iterator[None]:
    """A model that asks for its type's epsilon would be another model in fp64, so it gets that of `dtype`."""
    finfo, rms_norm = torch.finfo, torch.rms_norm

    def narrow_finfo(*given: Any, **named: Any) -> Any:
        info = finfo(*given, **named)
        if info.bits != 64:
            return info
        small = {name: getattr(finfo(dtype), name) for name in ("eps", "tiny", "smallest_normal", "resolution")}
        return SimpleNamespace(min=info.min, max=info.max, bits=info.bits, dtype=info.dtype, **small)

    def narrow_rms_norm(input: Any, normalized_shape: Any, weight: Any = None, eps: float | None = None) -> Any:
        return rms_norm(input, normalized_shape, weight, finfo(torch.float32).eps if eps is None else eps)

    with mock.patch.multiple(torch, finfo=narrow_finfo, rms_norm=narrow_rms_norm):
        yield


def _widen(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(_WIDER[value.dtype]) if value.dtype in _WIDER else value
    return _WIDER.get(value, value) if isinstance(value, torch.dtype) else value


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
