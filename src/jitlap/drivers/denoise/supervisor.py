"""Keeps the generated images as a PNG file."""

import numpy as np
from PIL import Image

from jitlap.drivers.denoise import IMAGE
from jitlap.measure.model.checks import Check
from jitlap.measure.model.supervisor import Supervisor
from jitlap.measure.model.worker import Worker
from jitlap.store.run_folder import artifacts_of
from jitlap.worker import arrays


class DenoiseSupervisor(Supervisor):
    def keep(self, worker: Worker, check: Check) -> None:
        """A wrong image too, since it often shows what went wrong. A batch's images stand side by side."""
        made = worker.bundle.output(worker.outputs, len(worker.bundle.reference.calls) - 1, IMAGE)
        if made.exists() and (images := arrays.load(made)).ndim == 4 and images.shape[1] == 3:
            levels = np.round((np.nan_to_num(arrays.widen(images), nan=-1).clip(-1, 1) + 1) * 127.5).astype(np.uint8)
            (path := artifacts_of(worker.launcher.log.path) / "image.png").parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.concatenate(list(levels.transpose(0, 2, 3, 1)), axis=1)).save(path)
            worker.facts.artifacts.append(path)
