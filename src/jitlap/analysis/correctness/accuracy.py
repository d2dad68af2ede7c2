"""Judges an output against its reference, with eager's own error as the yardstick. docs/accuracy.md has an outline.

`error` is the RMS of the differences over the RMS of the reference. `worst` is the largest difference of one element,
over that element's size plus the mean size of all. It may be twice the multiple times eager's own worst, or ten times
the floor.

Adding n terms one by one errs by about √n roundoffs, far more than eager's pairwise sum, so the longest sum behind an
output raises its floor to 2√n × 2⁻²⁴. A mask's fill values, from 8,192 in size and far above the rest, are each judged
against themselves. With few elements an error is a draw rather than an average, so the limits grow by the factor 1 +
4/count. Where the model itself casts to half precision, the reference does not round: that is part of eager's error, so
a compiler may keep it or skip it.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jitlap.worker.arrays import BFLOAT16, Array, ArrayFile, chunks, dtype_name, is_float, widen
from jitlap.worker.precisions import F32, GRADIENT_LIMITS, PRECISION_OF_DTYPE, PRECISIONS, Limits

Values = Array | ArrayFile


_DOUBLES = ("float64", "complex128")
_FP32_TAIL, _FP16_TAIL = 29, 42  # the bits of a double that each type lacks

_PEAK_FACTOR = 10  # the worst of a billion normal errors is 6 times their RMS, which is 8 times their mean size
_LEAST_FILL = 8192  # masks fill with -1e4, -1e9 or the lowest number of the type
_LOWEST_OF_FP64 = 1e300
_TIES = 4  # times the integers that eager itself gets otherwise
_FLUSHED = float(np.finfo(np.float32).tiny)  # most compilers flush smaller values to zero


@dataclass(frozen=True)
class Judgement:
    """`error` is the RMS error over the reference's RMS. `worst` is the largest error of one element."""

    problem: str | None = None  # why the output is wrong, as the rest of a sentence that starts with its name
    doubt: str | None = None  # why passing proves nothing, likewise
    warning: str | None = None
    error: float | None = None
    limit: float | None = None
    eager_error: float | None = None
    worst: float | None = None
    worst_limit: float | None = None
    worst_index: tuple[int, ...] | None = None


@dataclass(frozen=True)
class _Element:
    index: tuple[int, ...]
    got: object
    expected: object

    def __str__(self) -> str:
        got, expected = self._spelled(7) if len(set(self._spelled(7))) > 1 else self._spelled(16)
        return f"at {list(self.index)} it is {got}, expected {expected}"

    def _spelled(self, digits: int) -> list[str]:
        return [
            f"{value:.{digits}g}" if isinstance(value, float | complex) else str(value)
            for value in (self.got, self.expected)
        ]


@dataclass(frozen=True)
class _Scale:
    size: float  # the mean magnitude, which unlike the RMS does not let one large element hide errors in the rest
    fill: float  # from this magnitude on, an element is a mask's fill and says nothing of the scale


@dataclass
class _Errors:
    rms: float = 0.0
    worst: float = 0.0
    worst_element: _Element | None = None
    finite: int = 0  # elements whose reference is finite
    special: int = 0  # elements that are NaN or infinite on one side only
    first_special: _Element | None = None


def judge(
    output: Values,
    reference: Values,
    eager: Values | None,
    precision: str,
    reduction: int = 1,
    tolerance: float | None = None,
    is_gradient: bool = False,
) -> Judgement:
    """`eager` is eager's output at `precision`, and `reduction` the length of the longest sum behind the output."""
    expected = (reference if eager is None else eager).dtype
    if output.shape != reference.shape:
        return Judgement(problem=f"has shape {list(output.shape)}, expected {list(reference.shape)}")
    # JAX narrows 64-bit types, and some compilers give booleans as bytes. Their values still have to match.
    narrowed = (dtype_name(expected), dtype_name(output.dtype)) in (("float64", "float32"), ("complex128", "complex64"))
    if (is_float(expected) or is_float(output.dtype)) and output.dtype != expected and not narrowed:
        return Judgement(problem=f"has type {dtype_name(output.dtype)}, expected {dtype_name(expected)}")
    if not is_float(expected):
        return _judge_integers(output, reference, eager)

    scale = _scale(reference)
    errors = _errors(output, reference, scale)
    if first := errors.first_special:
        count = f"{errors.special:,} of {math.prod(output.shape):,}"
        return Judgement(f"has a NaN or infinity out of place in {count} elements: {first}", worst_index=first.index)
    if errors.worst_element is None:
        return Judgement(doubt="has only NaN or infinity in its reference") if math.prod(output.shape) else Judgement()

    yardstick = None if eager is None else _errors(eager, reference, scale)
    if yardstick is not None and yardstick.special:
        yardstick = None
    if dtype_name(expected) in _DOUBLES and yardstick and yardstick.rms < PRECISIONS["fp64"].limits.floor:
        precision = precision if _fits(reference, _FP32_TAIL) else "fp64"  # the model computes in it
    elif precision == "fp32" or (precision == "fp64" and dtype_name(expected) not in _DOUBLES):
        # A model may round to half precision on purpose.
        precision = PRECISION_OF_DTYPE.get(dtype_name(expected), "fp32")
    rule = GRADIENT_LIMITS if is_gradient and precision == "fp32" else PRECISIONS[precision].limits
    if tolerance is None:
        limit, worst_limit = _limits(rule, yardstick, 0 if precision == "fp64" else reduction, errors.finite)
    else:
        limit, worst_limit = tolerance, _PEAK_FACTOR * tolerance

    problem = doubt = warning = None
    who, errs = ("flips", "flipped roundings move it") if precision == "int8" else ("eager", "eager itself errs")
    beside = f"limit {limit:.1e}" + (f", {who} {yardstick.rms:.1e}" if yardstick else "")
    if errors.rms > limit:
        problem = f"has a relative error of {errors.rms:.1e} ({beside}); {errors.worst_element}"
    elif errors.worst > worst_limit:
        problem = f"has an element off by {errors.worst:.1e} (limit {worst_limit:.1e}): {errors.worst_element}"
    elif (
        tolerance is None
        and precision == "fp32"
        and errors.rms > PRECISIONS["fp32"].limits.blind / 2
        and output.dtype == np.float32
        and math.prod(output.shape) >= 4  # among fewer, it can be chance
        and _fits(output, _FP16_TAIL)
        and not _fits(reference if eager is None else eager, _FP16_TAIL)
    ):
        problem = f"holds only half-precision values, and errs by {errors.rms:.1e}; {errors.worst_element}"
    if tolerance is None and yardstick and limit >= rule.useless:
        doubt = f"is mostly rounding noise at this precision: {errs} by {yardstick.rms:.1e}"
    elif tolerance is None and yardstick and limit > rule.ceiling:
        warning = f"is checked only to {limit:.1e}, because {errs} by {yardstick.rms:.1e}"
    return Judgement(
        problem,
        doubt,
        warning,
        errors.rms,
        limit,
        yardstick.rms if yardstick else None,
        errors.worst,
        worst_limit,
        errors.worst_element.index,
    )


def distance(values: Values, reference: Values) -> float:
    """The relative RMS error, or for integers the share that differ. Infinite where shapes or NaNs do."""
    if values.shape != reference.shape or is_float(values.dtype) != is_float(reference.dtype):
        return math.inf
    if not is_float(reference.dtype):
        differing = sum(int((got != expected).sum()) for _, got, expected in _pieces(values, reference))
        return differing / max(math.prod(reference.shape), 1)
    errors = _errors(values, reference, _scale(reference))
    return math.inf if errors.special else errors.rms


def floor_of(precision: str) -> float:
    """The relative error that rounding alone may cause."""
    return PRECISIONS[precision].limits.floor


def ceiling_of(precision: str) -> float:
    """The relative error from which a result is another one."""
    return PRECISIONS[precision].limits.ceiling


def _limits(rule: Limits, eager: _Errors | None, reduction: int, count: int) -> tuple[float, float]:
    """The limits on the RMS error and on the worst element."""
    # With few elements, eager's error is a draw rather than an average, and so is the compiler's.
    few = 1 + 4 / count
    # Adding n terms one by one in fp32 errs by about sqrt(n) roundoffs. Eager adds pairwise, which errs far less.
    floor = max(rule.floor, 2 * F32.roundoff * math.sqrt(reduction))
    if eager is None:
        limit = max(rule.blind, min(floor * few, rule.ceiling))
        return limit, _PEAK_FACTOR * limit
    limit = min(few * max(floor, rule.multiple * eager.rms), max(rule.ceiling, few * rule.least_multiple * eager.rms))
    return limit, few * max(_PEAK_FACTOR * floor, 2 * rule.multiple * eager.worst)


def _scale(reference: Values) -> _Scale:
    count = max(math.prod(reference.shape), 1)
    small, large = _Magnitudes(), _Magnitudes()
    for chunk in chunks(reference):
        sizes = np.abs(widen(chunk))
        small.add(sizes[sizes < _LEAST_FILL], count)
        large.add(sizes[(sizes >= _LEAST_FILL) & np.isfinite(sizes)], count)
    # Fills stand far above the rest, and are alike unless they stand very far above.
    gap = large.least / small.most if large.count and small.most else 0
    if large.most >= _LOWEST_OF_FP64 or gap > 1e5 or (gap > 32 and large.count > 1 and large.most < 4 * large.least):
        return _Scale(small.share * count / small.count if small.share else 1.0, _LEAST_FILL)
    total = small.share + large.share
    return _Scale(total * (count / (small.count + large.count)) if total else 1.0, math.inf)


@dataclass
class _Magnitudes:
    count: int = 0
    share: float = 0.0  # their sum over the size of the whole output, which cannot overflow
    least: float = math.inf
    most: float = 0.0

    def add(self, sizes: Array, whole: int) -> None:
        if sizes.size:
            self.count, self.share = self.count + sizes.size, self.share + float((sizes / whole).sum())
            self.least, self.most = min(self.least, float(sizes.min())), max(self.most, float(sizes.max()))


def _errors(output: Values, reference: Values, scale: _Scale) -> _Errors:
    errors, squared_error, squared_size = _Errors(), 0.0, 0.0
    largest = (2 - 2.0**-7) * 2.0**127 if output.dtype == BFLOAT16 else float(np.finfo(output.dtype).max)
    for start, got, expected in _pieces(output, reference):
        got, expected = widen(got), widen(expected)
        finite = np.isfinite(got) & np.isfinite(expected)
        special = ~finite & (got != expected) & ~(np.isnan(got) & np.isnan(expected))
        if special.any():
            errors.special += int(special.sum())
            first = _element(reference, start, int(special.argmax()), got, expected)
            errors.first_special = errors.first_special or first
        if not finite.any():
            continue
        got, expected = np.where(finite, got, 0), np.where(finite, expected, 0)
        fills = np.abs(expected) >= scale.fill
        # Where a model fills with the lowest number of its type, the reference has that of fp64.
        expected = np.where(np.abs(expected) >= _LOWEST_OF_FP64, np.sign(expected) * largest, expected)
        size = np.where(fills, np.abs(expected), scale.size)
        with np.errstate(over="ignore"):
            gaps, sizes = np.maximum(np.abs(got - expected) - _FLUSHED, 0) / size, np.abs(expected) / size
            squared_error += float(np.square(gaps).sum())
        squared_size += float(np.square(sizes).sum())
        errors.finite += int(finite.sum())
        relative = gaps / (sizes + 1)
        at = int(relative.argmax())
        if errors.worst_element is None or relative[at] > errors.worst:
            errors.worst, errors.worst_element = float(relative[at]), _element(reference, start, at, got, expected)
    # A reference of all zeros has no scale, so there the error is absolute.
    errors.rms = math.sqrt(squared_error / (squared_size or errors.finite or 1))
    return errors


def _judge_integers(output: Values, reference: Values, eager: Values | None) -> Judgement:
    """Each element equals the reference's or, where rounding tips an argmax the other way, eager's."""
    wrong, tipped, first = 0, 0, None
    others = itertools.repeat(None) if eager is None else chunks(eager)
    for (start, got, expected), other in zip(_pieces(output, reference), others, strict=False):
        if (got.dtype.kind, expected.dtype.kind, got.itemsize) == ("i", "u", expected.itemsize):
            got = got.view(expected.dtype)  # MLIR's integers have no sign
        differs = got != expected if other is None else (got != expected) & (got != other)
        tipped += 0 if other is None else int((other != expected).sum())
        if differs.any():
            wrong += int(differs.sum())
            first = first or _element(reference, start, int(differs.argmax()), got, expected)
    if first is None:
        return Judgement(error=0.0, limit=0.0)
    count = f"{wrong:,} of {math.prod(output.shape):,}"
    if wrong <= _TIES * tipped:
        return Judgement(doubt=f"differs in {count} integers, but hangs on near ties: eager differs in {tipped:,}")
    return Judgement(problem=f"differs in {count} integers: {first}", worst_index=first.index)


def _fits(values: Values, tail: int) -> bool:
    """Whether every value, as a double, ends in that many zero bits."""
    return not any((widen(chunk).view(np.uint64) & np.uint64((1 << tail) - 1)).any() for chunk in chunks(values))


def _pieces(output: Values, reference: Values) -> Iterator[tuple[int, Array, Array]]:
    start = 0
    for got, expected in zip(chunks(output), chunks(reference), strict=True):
        yield start, got, expected
        start += got.size


def _element(whole: Values, start: int, at: int, got: Array, expected: Array) -> _Element:
    index = tuple(int(axis) for axis in np.unravel_index(start + at, whole.shape))
    return _Element(index, got[at].item(), expected[at].item())
