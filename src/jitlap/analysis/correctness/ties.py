"""Judges an output that hangs on how a sort, a top-k or an argmax orders equal values."""

from collections.abc import Callable, Mapping

import numpy as np

from jitlap.analysis.correctness.accuracy import Judgement, floor_of
from jitlap.worker.arrays import Array, is_float, narrow, widen

Judge = Callable[[Array, Array, Array | None], Judgement]
"""Of an output, its reference and eager's."""


def judge(ties: Mapping[str, Array], output: Array, reference: Array, eager: Array | None, plain: Judge) -> Judgement:
    """`ties` is what `bundle/selections.py` stored. Valid choices are set to the reference's, and the rest judged."""
    if output.shape != reference.shape or is_float(output.dtype) != is_float(reference.dtype):
        return plain(output, reference, eager)
    if "rows" in ties:
        settle = _settled_indices if "keys" in ties else _settled_values
        return plain(
            settle(ties, output, reference), reference, None if eager is None else settle(ties, eager, reference)
        )
    return _judge_consequence(ties["orders"], output, reference, eager, plain)


def depends(orders: Array, reference: Array) -> Array:
    """The elements that differ by more than rounding under some other order."""
    others, exact = (widen(orders), widen(reference)) if is_float(reference.dtype) else (orders, reference)
    near = np.isclose(others, exact, rtol=floor_of("fp32") if is_float(reference.dtype) else 0, atol=0, equal_nan=True)
    return np.asarray(~near.all(0))


def _judge_consequence(orders: Array, output: Array, reference: Array, eager: Array | None, plain: Judge) -> Judgement:
    """For what is computed from the choices. There are too many valid orders to try, so only a match is a verdict."""
    hangs = depends(orders, reference)

    def under(order: Array) -> Judgement:
        yardstick = None if eager is None else np.where(hangs, _as(order, eager), eager)
        return plain(output, order, yardstick)

    for order in (reference, *orders):
        if not (judgement := under(order)).problem:
            return judgement
    rest = np.where(hangs, _as(reference, output), output)
    judgement = plain(rest, reference, None if eager is None else np.where(hangs, _as(reference, eager), eager))
    doubt = f"hangs on the order of ties in {int(hangs.sum()):,} elements, and fits none of the orders that were tried"
    return judgement if judgement.problem else Judgement(doubt=doubt)


def _settled_indices(ties: Mapping[str, Array], output: Array, reference: Array) -> Array:
    """An index is valid if its value is the one that belongs in its place, and no other place of its row has it."""
    rows, got, right = ties["rows"].ravel(), output.ravel().astype(np.int64), reference.ravel().astype(np.int64)
    keys, right_keys = _keys(ties, rows, got), _keys(ties, rows, right)
    if ties["is_unordered"]:
        aligned = _aligned(rows, keys, right_keys)
        got, keys = got[aligned], keys[aligned]
    with np.errstate(invalid="ignore"):
        is_valid = (keys == right_keys) | (np.abs(keys - right_keys) <= ties["slack"] * (np.abs(keys) + ties["size"]))
    # A copy of a place may repeat its index. Another place may not.
    pairs, inverse = np.unique(np.stack([rows, got], 1), axis=0, return_inverse=True)
    owner = np.empty(len(pairs), np.int64)
    owner[inverse.ravel()] = right
    is_repeated = np.isin(inverse.ravel(), inverse.ravel()[owner[inverse.ravel()] != right])
    return np.where(is_valid & ~is_repeated, right, got).astype(output.dtype).reshape(output.shape)


def _keys(ties: Mapping[str, Array], rows: Array, indices: Array) -> Array:
    """NaN for an index that its row lacks. A pooling window's `labels` say which indices it has."""
    keys = ties["keys"]
    if "labels" in ties:
        matches = (ties["labels"][rows] == indices[:, None]) & (indices[:, None] >= 0)
        columns, exists = matches.argmax(1), matches.any(1)
    else:
        columns, exists = indices.clip(0, keys.shape[1] - 1), (indices >= 0) & (indices < keys.shape[1])
    return np.where(exists, keys[rows, columns], np.nan)


def _settled_values(ties: Mapping[str, Array], output: Array, reference: Array) -> Array:
    """The values of a top-k that need not be sorted."""
    aligned = _aligned(ties["rows"].ravel(), widen(output).ravel(), widen(reference).ravel())
    return output.ravel()[aligned].reshape(output.shape)


def _aligned(rows: Array, keys: Array, right_keys: Array) -> Array:
    """The positions that put each row of `keys` in the order of `right_keys`."""
    positions = np.empty(len(rows), np.int64)
    positions[np.lexsort((right_keys, rows))] = np.lexsort((keys, rows))
    return positions


def _as(values: Array, like: Array) -> Array:
    return narrow(widen(values), like.dtype) if is_float(like.dtype) else values.astype(like.dtype)
