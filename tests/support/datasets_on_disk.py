"""Seeded images, saved in the forms in which MNIST and CIFAR-10 are published."""

import gzip
import pickle
import struct

import numpy as np


def seeded(shape, count=20):
    """Images and labels to train on, and half as many to test on."""
    random = np.random.RandomState(count)
    return [
        (random.randint(256, size=(size, *shape), dtype=np.uint8), random.randint(10, size=size, dtype=np.uint8))
        for size in (count, count // 2)
    ]


def write_idx(folder, splits, name="{}-{}-idx{}-ubyte", is_packed=False):
    folder.mkdir(parents=True, exist_ok=True)
    for start, split in zip(("train", "t10k"), splits, strict=True):
        for kind, array in zip(("images", "labels"), split, strict=True):
            content = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()
            (folder / name.format(start, kind, array.ndim)).write_bytes(
                gzip.compress(content) if is_packed else content
            )


def write_batches(folder, splits, protocol=None):
    """CIFAR's binary version, or with a pickle's protocol its Python one. The training images fill two files."""
    folder.mkdir(parents=True, exist_ok=True)
    (images, labels), test = splits
    parts = {"data_batch_1": (images[:7], labels[:7]), "data_batch_2": (images[7:], labels[7:]), "test_batch": test}
    for name, (images, labels) in parts.items():
        rows = images.reshape(len(images), -1)
        if protocol is None:
            (folder / f"{name}.bin").write_bytes(np.column_stack([labels, rows]).tobytes())
        else:
            (folder / name).write_bytes(pickle.dumps({b"data": rows, b"labels": labels.tolist()}, protocol))
