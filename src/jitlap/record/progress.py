"""What a long job tells its caller as it goes."""

from collections.abc import Callable
from dataclasses import dataclass

from jitlap.record.comparison import Comparison
from jitlap.record.kernels import Difference
from jitlap.record.result import Result

Shown = Result | Comparison | Difference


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


@dataclass(frozen=True)
class CaseProgress:
    """Tells `progress` of the case at `index`. Calling it says what the case is doing."""

    progress: Progress | None
    case: str
    index: int
    total: int

    def __call__(self, doing: str) -> None:
        if self.progress:
            self.progress(ProgressUpdate(self.case, self.index + 1, self.total, doing))

    def done(self, shown: Shown) -> None:
        if self.progress:
            result = shown if isinstance(shown, Result) else None
            comparison = shown if isinstance(shown, Comparison) else None
            difference = shown if isinstance(shown, Difference) else None
            self.progress(ProgressUpdate(self.case, self.index + 1, self.total, None, result, comparison, difference))
