"""What is known of a case before it has a result."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path

from jitlap.measure.model.checks import Check
from jitlap.record.kernels import Capture
from jitlap.record.result import Compiler, DeviceInfo, FailingShape, Shape, Training
from jitlap.worker.bundle import Bundle, Recipe
from jitlap.worker.messages import Wanted


@dataclass
class PartialResult:
    """What a case's processes have shown so far. It outlives a fault, so a failed result still has its versions."""

    holds: contextlib.ExitStack  # keeps the bundle in the cache
    compiler: Compiler | None = None
    device: DeviceInfo | None = None
    environment: dict[str, str] = field(default_factory=dict)
    recipe: Recipe | None = None
    bundle: Bundle | None = None
    workload_digest: str | None = None
    graph: str = ""  # the kind that the backend takes
    wanted: Wanted | None = None
    is_compiled: bool = True  # false for a backend that runs the workload as it is written
    check: Check | None = None
    yardsticks: dict[Path, Path | None] = field(default_factory=dict)  # from its GPU, by the folder of the inputs
    wrong: tuple[Check, Bundle] | None = None  # the check that failed, and the inputs that it was on
    first_outputs: Path | None = None  # if set, where the outputs of the first check are kept
    memoises: str | None = None  # how it was seen to answer repeated inputs from memory
    is_examined: bool = False  # as a quantised model
    is_right_in_layers: bool = False  # then it does not matter that the limits on the whole model are wide
    capture: Capture | None = None
    autotunes: bool = False
    can_pause: bool = False
    is_validated: bool = False  # by a command's own word
    folder: Path | None = None  # where a command ran
    artifacts: list[Path] = field(default_factory=list)
    text: str | None = None  # what a language model generated
    training: Training | None = None
    shapes: list[Shape] = field(default_factory=list)
    failing_shapes: list[FailingShape] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)  # the metrics that are measured once for a case
    notes: list[str] = field(default_factory=list)
