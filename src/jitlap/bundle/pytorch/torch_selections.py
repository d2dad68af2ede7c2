"""Follows the indices that PyTorch's sorts, top-ks, argmaxes and max pools give, as far as the model's outputs."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from jitlap.backends.pytorch import torch_model
from jitlap.bundle import selections
from jitlap.bundle.selections import Selection
from jitlap.worker.arrays import Array

_SORTS = ("sort", "topk")
_PICKS = ("argmax", "argmin", "max", "min", "kthvalue", "median", "nanmedian", "mode")
_COPIES = ("clone", "_to_copy", "_unsafe_view", "flip", "roll", "repeat", "index", "index_select")


class _Trace(NamedTuple):
    selection: Callable[[], Selection]
    rows: Callable[[], Array]  # of each element of the storage
    is_values: bool = False


class Selections:
    """With an `order`, ties are broken in that one of `selections.ORDERS`."""

    def __init__(self, order: int | None = None) -> None:
        self._order, self._traces = order, WeakIdKeyDictionary()  # by storage, so that views need no care
        self.has_consequences = False  # whether the model computed anything from a tied choice

    def link(self, tensor: torch.Tensor) -> tuple[Selection, Array, bool] | None:
        """For an output that is a selection's result, rearranged at most: the row of each of its elements."""
        trace = self._trace(tensor)
        return (trace.selection(), _rows(trace, tensor), trace.is_values) if trace and tensor.numel() else None

    def see(self, op: Any, name: str, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        """After an op has run, and outside the dispatch mode. May change its result."""
        traced = [leaf for leaf in tree_leaves((args, kwargs)) if self._trace(leaf)] if len(self._traces) else []
        if traced and not getattr(op, "is_view", False):
            self._follow(op, name, args, kwargs, result, traced)
        if name.startswith("max_pool") and name.endswith("_with_indices"):
            self._pool(int(name[8]), _arguments(op, args, kwargs), result[1])
        elif name in (*_SORTS, *_PICKS) and (isinstance(result, tuple) or name.startswith("arg")):
            given = _arguments(op, args, kwargs)
            if given["self"].numel() > 1 and not given.get("stable") and not given["self"].isnan().any():
                self._select(name, given, *(result if isinstance(result, tuple) else (None, result)))

    def _trace(self, value: Any) -> _Trace | None:
        is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
        return self._traces.get(value.untyped_storage()) if is_dense else None

    def _keep(self, tensor: torch.Tensor, trace: _Trace) -> None:
        """`trace.rows` come in the tensor's shape."""
        shape, strides = tensor.shape, tensor.stride()

        @functools.cache
        def stored() -> Array:
            return torch_model.to_numpy(_flat(torch.from_numpy(trace.rows()), shape, strides))

        self._traces[tensor.untyped_storage()] = trace._replace(rows=stored)

    def _follow(self, op: Any, name: str, args: Any, kwargs: Any, result: Any, traced: list[torch.Tensor]) -> None:
        trace = self._trace(traced[0])
        assert trace is not None
        if name in _COPIES and len(traced) == 1 and traced[0] is args[0] and _holds(result, args[0]):
            if result.untyped_storage() is not args[0].untyped_storage():
                rows = torch.from_numpy(_rows(trace, args[0]))
                moved = rows if name in ("clone", "_to_copy") else op(rows, *args[1:], **kwargs)
                self._keep(result, trace._replace(rows=moved.numpy))
            return
        for tensor in traced:
            if (own := self._trace(tensor)) and not self.has_consequences and self._order is None:
                self.has_consequences = own.selection().labels is None and own.selection().has_ties
        if name.endswith("_") and traced[0] is args[0]:
            del self._traces[args[0].untyped_storage()]

    def _select(self, name: str, given: dict[str, Any], values: torch.Tensor | None, indices: torch.Tensor) -> None:
        keys, axis = torch_model.to_numpy(given["self"].clone()), given["dim"]
        if axis is None:
            keys, axis = keys.ravel(), 0
        axis %= keys.ndim
        shape = (*keys.shape[:axis], indices.shape[axis] if name in _SORTS else 1, *keys.shape[axis + 1 :])
        if not indices.numel():
            return
        chosen, is_unordered = indices.numpy().reshape(shape).copy(), not given.get("sorted", True)
        selection = functools.cache(lambda: Selection.along(axis, keys, chosen, is_unordered))
        if self._order is not None:
            other = selections.laid_out(selection().reordered(self._order), shape, axis)
            indices.copy_(torch.from_numpy(other.reshape(indices.shape)))
            if is_unordered and values is not None:
                values.copy_(given["self"].gather(axis, indices))
        final = indices.shape
        trace = _Trace(selection, lambda: selections.rows_of(shape, axis).reshape(final))
        self._keep(indices, trace)
        if is_unordered and values is not None:
            self._keep(values, trace._replace(is_values=True))

    def _pool(self, rank: int, given: dict[str, Any], indices: torch.Tensor) -> None:
        """Each element of the result is a row, whose columns are the places in its window."""
        image, shape = given["self"], indices.shape
        sizes = [given[key] or given["kernel_size"] for key in ("kernel_size", "stride")]
        kernel, stride, padding, dilation = (
            np.broadcast_to(size, rank) for size in (*sizes, given["padding"], given["dilation"])
        )

        @functools.cache
        def selection() -> Selection:
            corners = np.indices(shape[-rank:]).reshape(rank, -1).T * stride - padding
            places = corners[:, None] + np.indices(kernel.tolist()).reshape(rank, -1).T * dilation
            is_inside = ((places >= 0) & (places < image.shape[-rank:])).all(-1)
            flat = np.ravel_multi_index(tuple(np.moveaxis(places, -1, 0)), image.shape[-rank:], mode="clip")
            planes = image.detach().double().flatten(-rank).flatten(0, -2).numpy()
            labels = np.tile(np.where(is_inside, flat, -1), (len(planes), 1))
            return Selection(planes[:, flat].reshape(labels.shape), np.empty(0), labels=labels)

        self._keep(indices, _Trace(selection, lambda: np.arange(math.prod(shape)).reshape(shape)))


def _arguments(op: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    defaults = {argument.name: argument.default_value for argument in op._schema.arguments}
    return defaults | dict(zip(defaults, args, strict=False)) | kwargs


def _holds(result: torch.Tensor, source: torch.Tensor) -> bool:
    """Whether a copy still has the very indices or values."""
    return bool(result.dtype == source.dtype or (result.dtype == torch.int32 and source.dtype == torch.int64))


def _flat(rows: torch.Tensor, shape: Any, strides: Any) -> torch.Tensor:
    storage = torch.empty(
        1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True)), dtype=rows.dtype
    )
    storage.as_strided(shape, strides).copy_(rows)
    return storage


def _rows(trace: _Trace, tensor: torch.Tensor) -> Array:
    rows = torch.from_numpy(trace.rows()).as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    return np.array(rows.numpy(), order="C")
