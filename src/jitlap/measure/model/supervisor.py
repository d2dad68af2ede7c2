"""The base class of a driver's half in the main process."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, cast

from jitlap.analysis.correctness.accuracy import Judgement
from jitlap.analysis.correctness.outputs import judge_output
from jitlap.children.child import Fault
from jitlap.worker.bundle import Bundle, output_path
from jitlap.worker.driver import find_driver
from jitlap.worker.sources import import_object

if TYPE_CHECKING:
    from jitlap.measure.model.checks import Check
    from jitlap.measure.model.worker import Worker

OutputJudge = Callable[[int, int, str], Judgement | None]
"""Takes a call, and an output's position and name. It gives none for an output that was judged with another."""


class Supervisor:
    """Takes a worker through its checks, and says what they mean. What it learns goes in `worker.facts`."""

    def check_first(self, worker: Worker, counts: list[int] | None) -> None:
        """Follows the compile. `counts` has the number of outputs of each call of the first pass, if one was made."""
        if counts is not None:
            worker.judge(worker.bundle, counts, "")

    def judge_of(self, bundle: Bundle, folder: Path, counts: list[int], tolerance: float | None) -> OutputJudge:
        """For the outputs that a pass left in `folder`."""
        return lambda call, index, _: judge_output(bundle, output_path(folder, call, index), call, index, tolerance)

    def keep(self, worker: Worker, check: Check) -> None:
        """Keeps what the user should see of a case's first outputs, which are still in `worker.outputs`."""

    def fault_of(self, worker: Worker, check: Check, preface: str) -> Fault | None:
        return Fault("wrong", preface + check.problem, "check") if check.problem else None

    def before_timing(self, worker: Worker) -> None:
        """Makes the checks that take more than a pass."""

    def work(self, bundle: Bundle) -> dict[str, float]:
        """What one timed pass gets done, by the name of the metric that is its rate."""
        return {}


def supervisor_for(bundle: Bundle) -> Supervisor:
    return cast("type[Supervisor]", import_object(find_driver(bundle.driver).supervisor))()
