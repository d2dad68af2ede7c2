"""Tells when a core is shared with another hardware thread, which a virtual machine is not told.

A worker's probe gives a figure that is the same at any clock speed. It is held against the lowest of the last week.
"""

import contextlib
import json
import math
import platform
import time
from collections import defaultdict
from collections.abc import Hashable
from pathlib import Path

from jitlap.store.files import write_whole

_FLUKES = 2  # of the lowest readings
_TOLERANCE = 0.2  # a calm core's readings differ by this much, among processes
_MEMORY_S = 7 * 24 * 3600


class CrowdingMeter:
    """`file` keeps the lowest figures for this host, while its CPU is of that `model`."""

    def __init__(self, file: Path, model: str) -> None:
        self._file, self._host = file, [platform.node(), model]
        self._since, self._lowest = time.time(), dict[str, float]()
        self._seen: dict[str, list[float]] = defaultdict(list)
        self._readings: dict[Hashable, list[tuple[str, float]]] = defaultdict(list)
        with contextlib.suppress(OSError, ValueError, TypeError):
            host, since, lowest = json.loads(file.read_bytes())
            if host == self._host and time.time() - since < _MEMORY_S:
                self._since, self._lowest = since, dict(lowest)

    def add(self, worker: Hashable, place: str, figure: float, wait: float = 0) -> None:
        """`place` names the CPU and the interpreter, each of which has a calm figure of its own.

        `wait` is how long its threads queued for a CPU, as a share of their time.
        """
        self._readings[worker].append((place, figure + math.log1p(wait)))
        self._seen[place] = lowest = sorted([*self._seen[place], figure])[: _FLUKES + 1]
        self._lowest[place] = min([*lowest[_FLUKES:], self._lowest.get(place, math.inf)])

    def levels(self, worker: Hashable) -> list[float]:
        """For each of its readings, the logarithm of how much its CPU was slowed."""
        excesses = (figure - self._lowest[place] for place, figure in self._readings[worker])
        return [round(excess, 3) if excess > _TOLERANCE else 0 for excess in excesses]

    def save(self) -> None:
        with contextlib.suppress(OSError):
            write_whole(self._file, json.dumps([self._host, self._since, self._lowest]))
