"""One copy of the weights for all of a workload's IREE modules."""

import hashlib
import mmap
from pathlib import Path
from typing import Any

import iree.runtime as runtime

SCOPE = "model"
FLAGS = {
    # With the usual data tiling, each module would pack a copy as it is loaded. This kind packs them as it compiles.
    "iree-opt-data-tiling": False,
    "iree-global-opt-data-tiling": True,
    # Otherwise a weight that needs no packing, such as an embedding, stays inside each module.
    "iree-preprocessing-pass-pipeline": "builtin.module(iree-flow-outline-constants)",
}

_CHUNK = 1 << 20


class Weights:
    """Each module's compile leaves an archive of its weights. Those that are alike are mapped from the first."""

    def __init__(self) -> None:
        self._places: dict[bytes, tuple[Any, int]] = {}

    def module(self, instance: Any, archive: Path) -> Any:
        """What serves a compiled module the weights in its archive."""
        listed, served = runtime.ParameterIndex(), runtime.ParameterIndex()
        listed.load(str(archive))
        with archive.open("rb") as file:
            handle = runtime.FileHandle.wrap_memory(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            for key, entry in listed.items():
                if entry.is_splat:
                    served.add_splat(key, entry.splat_pattern, entry.length)
                    continue
                digest, offset = hashlib.sha256(), file.seek(entry.file_storage[1])
                for done in range(0, entry.length, _CHUNK):  # not through the mapping, which would keep the pages
                    digest.update(file.read(min(_CHUNK, entry.length - done)))
                first, start = self._places.setdefault(digest.digest(), (handle, offset))
                served.add_from_file_handle(key, first, entry.length, start)
        return runtime.create_io_parameters_module(instance, served.create_provider(SCOPE))
