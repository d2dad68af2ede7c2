"""What a bundle holds for training, and the score of the weights that a compiler ends with."""

from pathlib import Path

import numpy as np
import torch

from jitlap.backends import torch_model
from jitlap.bundle import reference
from jitlap.worker import arrays, training
from jitlap.worker.bundle import Bundle
from jitlap.worker.drivers import STEP, WEIGHTS
from jitlap.worker.errors import Failed
from jitlap.worker.training import CHECKED, RESTARTS, Trainer, data_path
from jitlap.worker.workload import Training, Workload

_TEST_BATCH = 1000


def add_data(workload: Training, bundle: Bundle) -> None:
    """The images, and the order in which steps take them: each epoch in a seeded order of its own."""
    data, (stage,) = workload.data(), bundle.stages
    if data.test is None and bundle.driver_options["target"] is not None:
        raise Failed("param.target needs real images to test on. Set param.data, or remove the target")
    bundle.notes.append(data.note)
    for name, split in (("train", data.train), ("test", data.test)):
        for kind, array in split._asdict().items() if split else ():
            arrays.save(data_path(bundle, f"{name}-{kind}"), array)
    steps, batch = max(bundle.driver_options["steps"], CHECKED[-1] + 1), len(bundle.input(stage, 0))
    random, count = np.random.RandomState(0), len(data.train.labels)
    order = np.concatenate([random.permutation(count) for _ in range(-(-steps * batch // count))])
    arrays.save(data_path(bundle, "order"), order[: steps * batch].reshape(steps, batch).astype(np.int32))
    for index, array in enumerate(data.train):
        arrays.save(bundle.input_path(stage, index), array[order[:batch]])


def add_starts(workload: Workload, bundle: Bundle) -> None:
    """Trains for a few steps. Adam's first one would be a poor check, as it keeps only the signs of the gradient."""
    (stage,) = bundle.stages
    torch_model.load_weights(workload, bundle, torch.float32)
    source = workload.stages[STEP]
    made = torch_model.flat_call(source, source.module)(*torch_model.example_inputs(bundle, stage))
    stage.outputs.extend(name for name, _ in torch_model.tensors(made))
    trainer = Trainer(bundle, reference.Widened(workload, bundle, "fp32"))
    for done, _ in enumerate(trainer.steps(RESTARTS[-1]), 1):
        for name, array in trainer.state().items() if done in RESTARTS else ():
            arrays.save(training.start_path(bundle, RESTARTS.index(done), name), array)


def score(bundle: Bundle, folder: Path, by_eager: bool) -> float:
    """The percentage of test images that the weights in `folder` get right. `by_eager` trains them first."""
    workload = torch_model.rebuild(bundle)
    if by_eager:
        Trainer(bundle, reference.Widened(workload, bundle, bundle.recipe.precision)).train(folder)
    torch_model.load_weights(workload, bundle, torch.float32)
    weights = {
        name.removeprefix(f"{WEIGHTS}."): torch_model.from_numpy(arrays.load(folder / f"{name}.npy"))
        for name in filter(training.is_weight, bundle.stages[0].inputs)
    }
    images, labels = (torch.from_numpy(arrays.load(data_path(bundle, f"test-{kind}"))) for kind in ("images", "labels"))
    with torch.no_grad():
        parts = images.tensor_split(-(-len(images) // _TEST_BATCH))
        chosen = torch.cat([workload.stages[STEP].module.predict(weights, part).argmax(1) for part in parts])
    return 100 * int((chosen == labels).sum()) / len(labels)
