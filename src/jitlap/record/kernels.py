"""What a compiler generated for a case, and how two sides differ in it.

A difference has these fields.

- `verdict`, `reason`: `same`, `changed`, `unsure`, `broken` or `captured`, and why.
- `same`, `cosmetic`: counts of kernels.
- `changed`, `added`, `removed`, `unstable`: lists of changes, the most important first.
- a change: the kernel's names on `base` and `head`, one of them null if it was added or removed; the unified `diff`;
  `base_launches` and `head_launches`; its `layer`; its `rank` among all changes; whether it is only `reordered`; the
  paths `base_source` and `head_source`; and with `--explain`, `base_seconds` and `head_seconds` for one call of the
  model.
- its `kind`: `kernel`, `library` or `wiring`.
"""

from typing import Literal, Self

from pydantic import Field, model_validator

from jitlap.record.base import Record


class Kernel(Record):
    """One distinct text, however often it is launched."""

    name: str
    text: str
    kind: str = "kernel"
    language: str = "plain"
    launches: int = 1
    layer: str | None = None
    shapes: str | None = None
    work: float = 0
    size: int | None = None


class Node(Record):
    """One launch, or one of the model's inputs, or its outputs. `inputs` are earlier nodes."""

    name: str
    kernel: int | None = None
    inputs: list[int] = []
    layer: str | None = None
    shapes: str | None = None
    stage: str | None = None
    detail: str = ""

    @property
    def call(self) -> str:
        return f"{self.name}({', '.join(f'%{source}' for source in self.inputs)})"


class Capture(Record):
    kernels: list[Kernel] = []
    nodes: list[Node] = []
    autotunes: bool = False
    varies: bool = False

    @model_validator(mode="after")
    def _check_indices(self) -> Self:
        for index, node in enumerate(self.nodes):
            is_known = node.kernel is None or 0 <= node.kernel < len(self.kernels)
            if not is_known or not all(0 <= source < index for source in node.inputs):
                raise ValueError(f"node {index} names a kernel or an input that is not there")
        return self


class KernelChange(Record):
    """`base` and `head` are the kernel's names. One that was added or removed lacks one of them."""

    base: str | None
    head: str | None
    kind: str
    layer: str | None = None
    base_launches: int
    head_launches: int
    rank: int = 0
    base_seconds: float | None = None
    head_seconds: float | None = None
    diff: str
    reordered: bool = False
    base_source: str | None = None
    head_source: str | None = None
    kernels: dict[str, Kernel] = Field(default={}, exclude=True)  # by side, until their sources are written


class Difference(Record):
    verdict: Literal["same", "changed", "unsure", "broken", "captured"]
    reason: str | None = None
    same: int = 0
    cosmetic: int = 0
    changed: list[KernelChange] = []
    added: list[KernelChange] = []
    removed: list[KernelChange] = []
    unstable: list[KernelChange] = []

    @property
    def changes(self) -> list[KernelChange]:
        """The most important first."""
        return sorted([*self.changed, *self.added, *self.removed, *self.unstable], key=lambda change: change.rank)

    @property
    def sources(self) -> list[str | None]:
        return [path for change in self.changes for path in (change.base_source, change.head_source)]

    @property
    def summary(self) -> str:
        counts = {name: len(getattr(self, name)) for name in ("changed", "added", "removed", "unstable")}
        counts["only reordered"] = sum(change.reordered for change in self.changed)
        counts["changed"] -= counts["only reordered"]
        counts |= {"cosmetic": self.cosmetic, "same": self.same}
        tally = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        return "; ".join(filter(None, [tally and f"kernels: {tally}", self.reason]))


class Explanation(Difference):
    """With the time in all kernels that did not change, where both sides could be profiled."""

    base_unchanged_seconds: float | None = None
    head_unchanged_seconds: float | None = None


class Op(Record):
    """`calls` and `seconds` are of one call of the model."""

    name: str
    calls: int | float
    seconds: float
    share: float = 0
    shapes: str | None = None
    layer: str | None = None
    stage: str | None = None
    flops: float | None = None
    bytes: float | None = None
    least_seconds: float | None = None  # at its roofline
    bound: Literal["arithmetic", "bandwidth"] | None = None
    is_impossible: bool = False  # whether it took less than the device can do its work in

    @property
    def of_roofline(self) -> float | None:
        return self.least_seconds and self.least_seconds / self.seconds

    @property
    def gain(self) -> float:
        """The seconds that reaching its roofline would win."""
        return max(self.seconds - self.least_seconds, 0) if self.least_seconds else 0


class Peaks(Record):
    """The most that a device was measured to do in a second."""

    flops: dict[str, float]  # by element type
    bandwidth: list[tuple[int, float]]  # for data of at least that many bytes, the smallest first
    is_physical: bool  # false if they are only the best that one compiler reached

    def rate_for(self, size: float) -> float:
        return next((rate for least, rate in reversed(self.bandwidth) if least <= size), self.bandwidth[0][1])
