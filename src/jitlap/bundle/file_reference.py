"""The reference of a workload that is a graph in a file, and so has no module to run in fp64."""

from typing import Any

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

    def keep(_: StageSpec, result: Any) -> None:
        for index, tensor in enumerate(backend.unpack(result)):
            arrays.save(output_path(bundle.folder / "reference", 0, index), backend.download(tensor))

    backend.load(bundle)
    Program(bundle, backend).observe(keep)
