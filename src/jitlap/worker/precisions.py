"""The precisions, one entry each: what the weights and the activations are stored in, and what computes on them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jitlap.worker.arrays import BFLOAT16


@dataclass(frozen=True)
class ElementType:
    """The type of a tensor's elements. Backends map these, and need not know the precisions."""

    name: str  # in NumPy and PyTorch
    mlir: str
    onnx: int  # its number in TensorProto.DataType
    dtype: np.dtype[Any]  # how the host holds it
    roundoff: float  # the largest relative error of one rounding


F64 = ElementType("float64", "f64", 11, np.dtype("<f8"), 2.0**-53)
F32 = ElementType("float32", "f32", 1, np.dtype("<f4"), 2.0**-24)
F16 = ElementType("float16", "f16", 10, np.dtype("<f2"), 2.0**-11)
BF16 = ElementType("bfloat16", "bf16", 16, BFLOAT16, 2.0**-8)


@dataclass(frozen=True)
class Limits:
    """Limits on the relative RMS error of an output."""

    multiple: float  # of eager's error
    floor: float  # for when eager is exact, or lucky
    ceiling: float  # holds the limit under the errors that must be caught...
    least_multiple: float  # ...unless that would fail a compiler as accurate as eager
    blind: float  # for when there is no eager error to go by
    useless: float  # a limit from here on proves nothing


@dataclass(frozen=True)
class Scheme:
    """How a float model is quantised. Weights are symmetric, with a scale for each output channel."""

    weight_bits: int
    group: int | None = None  # or with one for each run of that many weights in a channel
    has_activations: bool = False  # which are then uint8, with a fixed scale and zero point for each tensor


@dataclass(frozen=True)
class Precision:
    name: str
    weights: ElementType
    activations: ElementType  # also of the inputs and the outputs
    arithmetic: ElementType
    limits: Limits
    aliases: tuple[str, ...] = ()
    is_for_references: bool = False  # then no case can ask for it
    scheme: Scheme | None = None  # then the three types are those of what is left in float

    @property
    def is_uniform(self) -> bool:
        return self.weights == self.activations == self.arithmetic and not self.scheme


def _half_limits(element: ElementType, blind: float) -> Limits:
    return Limits(multiple=4, floor=4 * element.roundoff, ceiling=0.07, least_multiple=2, blind=blind, useless=0.5)


# Correct compilers err by up to 3 times eager's error in fp32, and up to 2 times at half precision. Merely rounding
# an output to fp16 errs by 2e-4, so both the floor and the blind limit of fp32 stay below that.
_SINGLE = Limits(multiple=20, floor=256 * F32.roundoff, ceiling=1e-3, least_multiple=4, blind=1e-4, useless=0.02)
# Eager in fp64 is the reference itself, so it is no yardstick. Arithmetic in fp32 errs by at least 1e-8.
_DOUBLE = Limits(multiple=20, floor=1e-10, ceiling=1e-9, least_multiple=4, blind=1e-10, useless=0.02)
# Here eager's error is the farthest of several runs in which roundings flip, so honest compilers err by less than it.
_FLIPPING = replace(_SINGLE, least_multiple=2, useless=1)
GRADIENT_LIMITS = replace(_SINGLE, multiple=100, ceiling=5e-3)
"""In fp32. Merely adding up GPT-2's softmax term by term, as IREE does, gives its gradients 40 times eager's error."""

PRECISIONS = {
    precision.name: precision
    for precision in (
        Precision("fp64", F64, F64, F64, _DOUBLE, is_for_references=True),
        Precision("fp32", F32, F32, F32, _SINGLE, aliases=("float32", "f32")),
        Precision("fp16", F16, F16, F16, _half_limits(F16, blind=0.02), aliases=("float16", "f16", "half")),
        Precision("bf16", BF16, BF16, BF16, _half_limits(BF16, blind=0.05), aliases=("bfloat16",)),
        # Without VNNI, x86 adds pairs of 8-bit products in 16 bits. With weights of 7 bits, that cannot saturate.
        Precision("int8", F32, F32, F32, _FLIPPING, aliases=("i8", "w8a8"), scheme=Scheme(7, has_activations=True)),
        Precision("w8", F32, F32, F32, _SINGLE, scheme=Scheme(8)),
        Precision("w4", F32, F32, F32, _SINGLE, aliases=("int4",), scheme=Scheme(4, group=32)),
    )
}

SETTABLE = [precision for precision in PRECISIONS.values() if not precision.is_for_references]
"""The values of the setting `precision`."""

PRECISION_OF_DTYPE = {precision.weights.name: precision.name for precision in SETTABLE if precision.is_uniform}
"""The precision of a model or a tensor that is all of one type, by NumPy's name for that."""

PRECISION_OF_ONNX = {precision.weights.onnx: precision.name for precision in SETTABLE if precision.is_uniform}
