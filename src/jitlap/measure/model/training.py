"""Has a worker train, and holds the result against its target."""

import math
from collections.abc import Callable
from pathlib import Path

from jitlap.children.child import Child, Fault
from jitlap.record.result import Training
from jitlap.worker.bundle import Bundle
from jitlap.worker.training import data_path

Scorer = Callable[[bool], float]
"""The test accuracy of the weights that the worker left or, if asked, of eager's."""


def train(bundle: Bundle, child: Child, folder: Path, score: Scorer) -> tuple[Training, Fault | None]:
    losses = child.ask("train", outputs=str(folder))
    target = bundle.driver_options["target"]
    found = Training(losses=[loss if math.isfinite(loss) else None for loss in losses], target=target)
    if None in found.losses:
        step = found.losses.index(None)
        problem = f"single steps are right, but the loss is {losses[step]} at step {step + 1}"
        return found, Fault("wrong", problem, "check")
    if data_path(bundle, "test-labels").exists():
        found.test_accuracy = score(False)
    if target is None or (found.test_accuracy or 0) >= target:
        return found, None
    missed = f"after {len(losses):,} steps, {found.test_accuracy:.4g}% of the test images are right"
    missed += f", under the target of {target:g}%"
    if (eagers := score(True)) >= target:
        return found, Fault("wrong", f"{missed}. Eager gets {eagers:.4g}%", "check")
    advice = "Raise param.steps, or lower param.target"
    return found, Fault(
        "failed", f"{missed}. Eager misses it too, with {eagers:.4g}%. {advice}", "check", symptom="target"
    )
