"""The reference of a workload that is a graph in a file, and so has no module to run in fp64."""

from typing import Any

import numpy as np

from jitlap.worker import arrays
from jitlap.worker.backend import Backend
from jitlap.worker.bundle import Bundle, Recipe, StageSpec, output_path
from jitlap.worker.errors import Unsupported
from jitlap.worker.program import Program


def require_precision(own: str | None, recipe: Recipe, kind: str) -> None:
    if own not in (None, recipe.precision):
        raise Unsupported(f"{kind} file runs at its own precision, and this one's is {own}. Set precision to that")


def save(bundle: Bundle, backend: Backend) -> None:
    """Runs the one stage on a backend whose optimisations are off."""

    def keep(stage: StageSpec, result: Any) -> None:
        for index, tensor in enumerate(backend.unpack(result)):
            arrays.save(output_path(bundle.folder / "reference", 0, index), output := backend.download(tensor))
            if flaw := _flaw(output):
                name = stage.outputs[index]
                bundle.warnings.append(f"on seeded inputs, {name!r} is {flaw}, so its check says little")

    backend.load(bundle)
    Program(bundle, backend).observe(keep)


def _flaw(output: arrays.Array) -> str | None:
    if not output.size or not arrays.is_float(output.dtype):
        return None
    if nans := sum(int(np.isnan(arrays.widen(chunk)).sum()) for chunk in arrays.chunks(output)):
        return f"NaN in {nans:,} of {output.size:,} elements"
    return None if any(arrays.widen(chunk).any() for chunk in arrays.chunks(output)) else "all zeros"
