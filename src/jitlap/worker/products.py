"""The work of a model's products and convolutions, and how much of it ran in integers, as its launches tell."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from jitlap.worker.kernels import Launch

_PRODUCT = re.compile(
    r"conv(?!ert)|matmul|gemm|linear(?<!quantizelinear)|fullyconnected|(\b|_|add|b)mm\b|dot|attention|mha|lstm|gru|rnn|encoder_layer",
    re.IGNORECASE,
)
_NO_PRODUCT = re.compile(r"QLinear(?!Conv|MatMul)|pack_weight|^\w+_fused_")
_OF_INTEGERS = re.compile(r"DynamicQuantize|QAttention|qconv|qlinear|_int_mm")
_FUSED = re.compile(r"[\]}] (dot|convolution)\(|does MatMul\(")  # in XLA's text, or OpenVINO's
_ROUNDS_FIRST = re.compile(r"destination_type=[iu]8\)\s+does MatMul\(")  # in one of OpenVINO's fused kernels
_UNSIZED = re.compile(r"lstm|gru|rnn|encoder_layer|deconv|transpose", re.IGNORECASE)
_TENSOR = re.compile(r"(\w*)\[([\d,]+)\]")
_TILED = re.compile(r"_(\d+(?:x\d+)+)_([a-z]+\d+)")  # as in matmul_128x768x768_i8xi8xi32


def integer_share(launches: Iterable[Launch]) -> float | None:
    """None if no launch is known as a product, or if the share hangs on shapes that are not told."""
    products = [_product(own) for own in launches if _is_product(own)]
    if len(kinds := {is_integer for _, is_integer in products}) == 1:
        return float(kinds.pop())
    if not products or not all(work for work, _ in products):
        return None
    return sum(work for work, is_integer in products if is_integer) / sum(work for work, _ in products)


def multiplications(launch: Launch) -> int | None:
    """0 for a launch that is no product or convolution, and none for one whose shapes do not tell."""
    return (_product(launch)[0] or None) if _is_product(launch) else 0


def _is_product(launch: Launch) -> bool:
    is_named = _PRODUCT.search(launch.name) and not _NO_PRODUCT.search(launch.name)
    return bool(is_named or _FUSED.search(launch.text))


def _product(launch: Launch) -> tuple[int, bool]:
    """Its multiplications, or 0 if they are not known, and whether they are of integers."""
    if tiled := _TILED.search(launch.name):
        return math.prod(map(int, tiled[1].split("x"))), tiled[2][0] in "iu"
    reads, _, writes = (
        [(kind, list(map(int, dims.split(",")))) for kind, dims in _TENSOR.findall(text) if "," in dims]
        for text in (launch.shapes or "").partition("->")
    )
    is_integer = bool(_OF_INTEGERS.search(launch.name))
    if not (reads and writes) or _UNSIZED.search(launch.name):
        return 0, is_integer
    (kind, first), size = reads[-2 if "addmm" in launch.name and len(reads) > 1 else 0], math.prod(writes[0][1])
    is_integer |= kind[:1] in ("i", "u")
    is_integer |= bool(_ROUNDS_FIRST.search(launch.text)) and any(own == "i8" for own, _ in reads)
    if re.search(r"attention|mha", launch.name, re.IGNORECASE):
        return 2 * size * reads[min(1, len(reads) - 1)][1][-2], is_integer
    if "conv" not in launch.name.lower():
        return size * _depth(
            first, reads[-1 if "addmm" in launch.name else min(1, len(reads) - 1)][1], size
        ), is_integer
    if not (kernels := [shape for _, shape in reads[1:] if len(shape) >= len(first)]):
        return 0, is_integer
    return size * math.prod(kernels[0][1 - len(first) :]), is_integer


def _depth(first: list[int], second: list[int], size: int) -> int:
    """The length of a product's sums, whichever operand is transposed."""
    squared = math.prod(first) * math.prod(second[-2:]) / size
    return next((length for length in first[-2:] if length**2 == squared), first[-1])
