"""Builds a bundle in the test's own process, which spares each one the import of PyTorch and transformers."""

import tempfile
from pathlib import Path

from jitlap.suite import workloads
from jitlap.worker import arrays
from jitlap.worker.bundle import Bundle, Recipe


def bundle(folder, workload, precision="fp32", **params):
    import torch

    from jitlap.bundle import from_torch

    origin, place = workloads.resolve(workload, folder), Path(tempfile.mkdtemp(dir=folder))
    recipe = Recipe(origin.function, origin.file, origin.args, params, precision)
    with torch.enable_grad():
        from_torch.build(recipe, place, lambda *_: None, fp64_bytes=10**9)
    return Bundle.read(place)


def reference(built, name, call=-1):
    return arrays.load(built.output(built.folder / "reference", call % len(built.reference.calls), name))
