"""What a long job tells its caller as it goes."""

from collections.abc import Callable
from dataclasses import dataclass

from jitlap.record.ab import Comparison
from jitlap.record.kernels import Difference
from jitlap.record.result import Result


@dataclass(frozen=True)
class ProgressUpdate:
    """Case `number` of `total` has started `doing` something, or has its `result`, `comparison` or `difference`."""

    case: str
    number: int
    total: int
    doing: str | None = None
    result: Result | None = None
    comparison: Comparison | None = None
    difference: Difference | None = None


Progress = Callable[[ProgressUpdate], None]
