"""Matrix products: one shape, or a sweep over many."""

from __future__ import annotations

import itertools
import types

import torch

from jitlap.drivers.sweep import ShapeSweep
from jitlap.text.ranges import parse_range
from jitlap.worker import resources
from jitlap.worker.errors import Failed
from jitlap.worker.workload import Stage, Workload

_MOST_SHAPES = 10_000


def gemm(m: int = 1024, n: int = 1024, k: int = 1024) -> Workload:
    """An M×K matrix times a K×N one."""
    resources.need_room(_reference_bytes(m, n, k), "this product's reference")
    return Workload({"main": _stage(m, n, k)})


def gemm_sweep(m: str = "12..30", n: str = "14..18", k: str = "30..34") -> Workload:
    """Matrix products of every shape in three ranges, in one worker."""
    rows, columns, depths = map(parse_range, (m, n, k))
    if (count := len(rows) * len(columns) * len(depths)) > _MOST_SHAPES:
        raise Failed(f"the sweep has {count:,} shapes, and the limit is {_MOST_SHAPES:,}. Add a step, as in 16..256:16")
    shapes = list(itertools.product(rows, columns, depths))
    resources.need_room(sum(itertools.starmap(_reference_bytes, shapes)), "this sweep's reference")
    stages = {"m{}_n{}_k{}".format(*shape): _stage(*shape) for shape in shapes}
    return ShapeSweep(stages, notes=[f"a pass is one product of each of {count:,} shapes"])


def _product(self: torch.nn.Module, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a @ b


def _stage(m: int, n: int, k: int) -> Stage:
    # Dynamo keeps its compiles by code object. With one for all shapes, each call would search through all the guards.
    forward = types.FunctionType(_product.__code__.replace(), globals())
    module = type("Gemm", (torch.nn.Module,), {"forward": forward})()
    return Stage(module, (torch.randn(m, k), torch.randn(k, n)), flops=2 * m * n * k)


def _reference_bytes(m: int, n: int, k: int) -> int:
    return 12 * (m * k + k * n + m * n)  # each matrix in fp32 and in fp64
