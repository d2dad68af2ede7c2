"""Inputs that are views: strided, expanded, or sharing memory. A bundle stores the values of each, and its place."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from jitlap.worker.arrays import Array
from jitlap.worker.backend import Backend
from jitlap.worker.bundle import Bundle, StageSpec


def storages(bundle: Bundle, stage: StageSpec) -> Iterator[tuple[Array, dict[int, Array]]]:
    """Each flat storage, and the inputs that lie in it by position. Where they overlap, the last one's values hold."""
    for number in {place[0] for place in stage.views.values()}:
        places = {stage.inputs.index(name): place[1:] for name, place in stage.views.items() if place[0] == number}
        values = {index: bundle.input(stage, index) for index in places}
        ends = (
            offset + sum((size - 1) * stride for size, stride in zip(values[index].shape, strides, strict=True))
            for index, (offset, *strides) in places.items()
        )
        storage, inside = np.zeros(max(ends) + 1, next(iter(values.values())).dtype), {}
        for index, (offset, *strides) in places.items():
            steps = [stride * storage.itemsize for stride in strides]
            inside[index] = np.ndarray(values[index].shape, storage.dtype, storage, offset * storage.itemsize, steps)
            inside[index][...] = values[index]
        yield storage, inside


def upload(bundle: Bundle, stage: StageSpec, backend: Backend) -> dict[int, Any]:
    """By position. A tensor that is passed twice is one object, since models ask `query is key`."""
    tensors = {}
    for storage, inside in storages(bundle, stage):
        flat, made = backend.upload(storage), dict[object, Any]()
        for index, array in inside.items():
            _, offset, *strides = stage.views[stage.inputs[index]]
            view = backend.view(flat, array.shape, strides, offset)
            tensors[index] = made.setdefault((array.shape, offset, *strides), view)
    return tensors
