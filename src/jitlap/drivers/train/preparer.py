"""What a bundle holds for training, and the score of the weights that a compiler ends with."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from jitlap.backends.pytorch import torch_model
from jitlap.bundle.given import UserTensors
from jitlap.bundle.held_out import Attempt
from jitlap.bundle.preparer import Preparer
from jitlap.bundle.pytorch.export_module import example_inputs
from jitlap.bundle.pytorch.reference import Modules
from jitlap.drivers import train
from jitlap.drivers.train import CHECKED, RESTARTS, STEP, WEIGHTS, Dataset, Split, TrainingWorkload, data_path
from jitlap.drivers.train.program import TrainProgram
from jitlap.worker import arrays
from jitlap.worker.bundle import Bundle, HeldOut
from jitlap.worker.errors import Failed
from jitlap.worker.protocol import Lengthy
from jitlap.worker.workload import Workload

_TEST_BATCH = 1000


class TrainPreparer(Preparer):
    def take_inputs(self, workload: Workload, given: UserTensors) -> tuple[Workload, UserTensors]:
        """The user's images and labels are the data to train on, of any length. Others replace inputs as usual."""
        assert isinstance(workload, TrainingWorkload)
        rest = dict(given.tensors)
        data = [rest.pop(name) for name in Split._fields if name in rest]
        if not data:
            return workload, given
        if len(data) < len(Split._fields):
            raise Failed(f"{given.source} holds only one of images and labels. Save both")
        examples = dict(torch_model.input_tensors(workload.stages[STEP]))
        for index, name in enumerate(Split._fields):
            if data[index].shape != (shape := (*data[0].shape[:1], *examples[name].shape[1:])) or not data[0].size:
                raise given.misshapen(name, data[index], shape)
            data[index] = given.typed(name, data[index], torch_model.to_numpy(examples[name]).dtype)
        dataset = Dataset(Split(*data), None, f"it trains on the images of {given.source}, and has none to test on")
        options = {**workload.options, "target": None}
        return replace(workload, data=lambda: dataset, options=options), replace(given, tensors=rest)

    def prepare(self, modules: Modules, bundle: Bundle) -> None:
        assert isinstance(modules.workload, TrainingWorkload)
        self.announce("build", "reading the training data")
        _add_data(modules.workload, bundle)
        _add_starts(modules, bundle)

    def add_held_out(self, modules: Modules, bundle: Bundle, attempt: Attempt) -> None:
        """Other batches, and so other weights and another state of the optimiser."""
        bundle.held_out, bundle.not_varied = HeldOut(bundle.reference, bundle.driver_options, []), []
        second = bundle.on_held_out()
        shutil.copytree(bundle.folder / "inputs", second.tensors / "inputs")
        _add_order(second, len(bundle.input(bundle.stages[0], 0)), seed=1)
        _add_starts(modules, second)
        attempt(second, second.tensors / "eager")

    def score(self, bundle: str, folder: str, by_eager: bool) -> float:
        """The percentage of test images that the weights in `folder` get right. `by_eager` trains them first."""
        self.announce(
            "check", Lengthy("training in eager mode, to compare") if by_eager else "testing the trained weights"
        )
        return _score(Bundle.read(Path(bundle)), Path(folder), by_eager)


def _add_data(workload: TrainingWorkload, bundle: Bundle) -> None:
    """The images, and the order in which steps take them: each epoch in a seeded order of its own."""
    data, (stage,) = workload.data(), bundle.stages
    if data.test is None and bundle.driver_options["target"] is not None:
        raise Failed("param.target needs real images to test on. Set param.data, or remove the target")
    bundle.notes.append(data.note)
    for name, split in (("train", data.train), ("test", data.test)):
        for kind, array in split._asdict().items() if split else ():
            arrays.save(data_path(bundle, f"{name}-{kind}"), array)
    _add_order(bundle, len(bundle.input(stage, 0)), seed=0)


def _add_order(bundle: Bundle, batch: int, seed: int) -> None:
    data = [np.load(data_path(bundle, f"train-{kind}"), "r") for kind in Split._fields]
    steps, count = max(bundle.driver_options["steps"], CHECKED[-1] + 1), len(data[0])
    random = np.random.RandomState(seed)
    order = np.concatenate([random.permutation(count) for _ in range(-(-steps * batch // count))])
    arrays.save(train.order_path(bundle), order[: steps * batch].reshape(steps, batch).astype(np.int32))
    for index, array in enumerate(data):
        arrays.save(bundle.input_path(bundle.stages[0], index), array[order[:batch]])


def _add_starts(modules: Modules, bundle: Bundle) -> None:
    """Trains for a few steps. Adam's first one would be a poor check, as it keeps only the signs of the gradient."""
    (stage,) = bundle.stages
    modules.use("fp32")
    if not stage.outputs:
        made = modules.compile(stage)(*example_inputs(bundle, stage))
        stage.outputs.extend(name for name, _ in torch_model.tensors(made))
    trainer = TrainProgram(bundle, modules)
    for done, _ in enumerate(trainer.steps(RESTARTS[-1]), 1):
        for name, array in trainer.state().items() if done in RESTARTS else ():
            arrays.save(train.start_path(bundle, RESTARTS.index(done), name), array)


def _score(bundle: Bundle, folder: Path, by_eager: bool) -> float:
    modules = Modules(workload := torch_model.build(bundle.recipe), bundle)
    if by_eager:
        modules.use(bundle.recipe.precision)
        TrainProgram(bundle, modules).train(str(folder))
    modules.use("fp32")
    weights = {
        name.removeprefix(f"{WEIGHTS}."): torch_model.from_numpy(arrays.load(folder / f"{name}.npy"))
        for name in filter(train.is_weight, bundle.stages[0].inputs)
    }
    images, labels = (torch.from_numpy(arrays.load(data_path(bundle, f"test-{kind}"))) for kind in ("images", "labels"))
    with torch.no_grad():
        parts = images.tensor_split(-(-len(images) // _TEST_BATCH))
        chosen = torch.cat([workload.stages[STEP].module.predict(weights, part).argmax(1) for part in parts])
    return 100 * int((chosen == labels).sum()) / len(labels)
