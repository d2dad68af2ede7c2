"""Generated images, as a PNG file."""

from pathlib import Path

import numpy as np

from jitlap.worker.arrays import Array, widen


def write(path: Path, images: Array) -> None:
    """Takes a batch with its three channels first and values from -1 to 1, and puts its images side by side."""
    from PIL import Image

    levels = np.round((np.nan_to_num(widen(images), nan=-1).clip(-1, 1) + 1) * 127.5).astype(np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.concatenate(list(levels.transpose(0, 2, 3, 1)), axis=1)).save(path)
