"""How far each op is from the most that its device can do. docs/profiling.md has the method."""

import math
import re
from collections.abc import Sequence

from jitlap.record.kernels import Capture, Kernel, Op, Peaks
from jitlap.worker import products
from jitlap.worker.kernels import Launch

IMPOSSIBLE = 1.25
"""The share of its roofline that no op can reach. Clocks rise when the machine is cool, so it is above 1."""

_TENSOR = re.compile(r"([a-z]+?)(\d*)\[([\d,]*)\]")
_NO_WORK = re.compile(
    r"(aten\.|^)(_unsafe_view|view|t|transpose|permute|expand|(un)?squeeze|select|slice|split\w*|unbind|detach|alias"
    r"|as_strided|(new_)?empty\w*|Reshape|Flatten|Shape|(Uns|S)queeze|Identity)\b"
)
_PICKING = re.compile(r"gather|embed|index|slice|scatter", re.IGNORECASE)


def add(ops: Sequence[Op], capture: Capture, peaks: Peaks) -> None:
    """Gives the ops whose shapes are known their work and their least time."""
    kernels = {
        (node.name, node.shapes): capture.kernels[node.kernel] for node in capture.nodes if node.kernel is not None
    }
    for op in ops:
        if (kernel := kernels.get((op.name, op.shapes))) is None or _NO_WORK.search(op.name):
            continue
        reads, _, writes = (_TENSOR.findall(text) for text in (op.shapes or "").partition("->"))
        flops, is_exact = _flops(op, kernel, max(map(_elements, reads + writes), default=0))
        size = sum(map(_bytes, writes)) + sum(map(_bytes, reads))
        if _PICKING.search(op.name):  # it touches only part of its largest tensor
            size -= max(map(_bytes, reads + writes), default=0) * (1 + ("scatter" in op.name.lower()))
        if flops is None or size <= 0 or not op.seconds:
            continue
        op.flops, op.bytes = flops * op.calls or None, size * op.calls
        peak = peaks.flops.get("".join(reads[0][:2]) if reads else "")
        computing = (op.flops or 0) / peak if peak else 0
        moving = op.bytes / peaks.rate_for(size)
        least = max(computing, moving)
        op.is_impossible = is_exact and peaks.is_physical and computing > IMPOSSIBLE * op.seconds
        # Other ops beat it by doing less than their shapes suggest, as with Winograd's method or a fused slice.
        if (peak or not flops) and (op.is_impossible or least <= IMPOSSIBLE * op.seconds):
            op.least_seconds, op.bound = least, "arithmetic" if computing > moving else "bandwidth"


def by_gain(ops: Sequence[Op]) -> list[Op]:
    """Those that have time to win, the most first."""
    return sorted((op for op in ops if op.gain), key=lambda op: -op.gain)


def _flops(op: Op, kernel: Kernel, elements: int) -> tuple[float | None, bool]:
    """Of one launch, and whether no algorithm in use needs fewer. A compiler's own count serves where it has one."""
    if count := products.multiplications(Launch(op.name, kernel.text, shapes=op.shapes)):
        return 2 * count, bool(
            re.search(r"mm|matmul|linear|fullyconn|^dot", op.name, re.I)
        ) and "conv" not in op.name.lower()
    return (kernel.work if kernel.work > elements else count), False


def _elements(tensor: tuple[str, str, str]) -> int:
    return math.prod(int(size) for size in tensor[2].split(",") if size)


def _bytes(tensor: tuple[str, str, str]) -> int:
    return _elements(tensor) * int(tensor[1] or 8) // 8
