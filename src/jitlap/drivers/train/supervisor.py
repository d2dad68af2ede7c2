"""Has a worker train, and holds the result against its target."""

import math
from typing import TYPE_CHECKING, cast

from jitlap.children.child import Fault
from jitlap.drivers.train import data_path
from jitlap.drivers.train.program import TrainProgram
from jitlap.measure.model.supervisor import Supervisor
from jitlap.measure.model.worker import Worker
from jitlap.record.result import Blame, Training
from jitlap.worker.protocol import Lengthy

if TYPE_CHECKING:
    from jitlap.drivers.train.preparer import TrainPreparer


class TrainSupervisor(Supervisor):
    def before_timing(self, worker: Worker) -> None:
        """The whole run is made once for a case."""
        facts, target = worker.facts, worker.bundle.driver_options["target"]
        if facts.training is not None:
            return
        worker.announce("run", Lengthy("training"))
        losses = cast(TrainProgram, worker.session.program).train(str(worker.outputs))
        finite = [loss if math.isfinite(loss) else None for loss in losses]
        training = facts.training = Training(losses=finite, target=target)
        blame: Blame = "compiler" if facts.is_compiled else "workload"
        if None in finite:
            step = finite.index(None)
            problem = f"single steps are right, but the loss is {losses[step]} at step {step + 1}"
            raise Fault("wrong", problem, "check", blame=blame)
        if data_path(worker.bundle, "test-labels").exists():
            training.test_accuracy = facts.scores["test_accuracy"] = _score(worker, by_eager=False)
        if target is None or (training.test_accuracy or 0) >= target:
            return
        missed = f"after {len(losses):,} steps, {training.test_accuracy:.4g}% of the test images are right"
        missed += f", under the target of {target:g}%"
        if (eagers := _score(worker, by_eager=True)) >= target:
            raise Fault("wrong", f"{missed}. Eager gets {eagers:.4g}%", "check", blame=blame)
        missed += f". Eager misses it too, with {eagers:.4g}%"
        advice = "Raise param.steps, or lower param.target"
        raise Fault("failed", missed, "check", blame="workload", symptom="target", advice=advice)


def _score(worker: Worker, by_eager: bool) -> float:
    """The test accuracy of the weights that the worker left or, if asked, of eager's."""
    with worker.source.preparer(worker.launcher, worker.bundle) as preparer:
        return cast("TrainPreparer", preparer).score(str(worker.bundle.folder), str(worker.outputs), by_eager)
