"""Writes what JAX has exported, in the files that `backends/common/stablehlo.py` reads."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
from jaxlib.mlir.dialects import stablehlo as dialect

from jitlap.backends.common import stablehlo
from jitlap.worker.bundle import Bundle

_OLDEST_READER = "1.11.0"  # a version of StableHLO that every supported JAX and TensorFlow reads


def configure(products: str) -> None:
    jax.config.update("jax_platforms", "cpu")
    if products == stablehlo.EXACT:
        jax.config.update("jax_default_matmul_precision", "highest")


def write(bundle: Bundle, folder: Path, exports: Mapping[str, Any], weights: Mapping[str, list[int]]) -> None:
    """Both are by stage. `weights` has the places in the bundle of those that come before its inputs."""
    for stage in bundle.stages:
        exported = exports[stage.name]
        code = exported.mlir_module_serialized
        with contextlib.suppress(ValueError):  # it has a newer op
            code = dialect.serialize_portable_artifact_str(exported.mlir_module(), _OLDEST_READER)
        (path := folder / bundle.graph_path("stablehlo", stage).name).write_bytes(exported.serialize())
        path.with_suffix(stablehlo.BYTECODE).write_bytes(code)
    index = {
        "x64": jax.config.jax_enable_x64,
        "version": exported.calling_convention_version,
        "exporter": jax.__version__,
        "weights": weights,
        "results": {
            name: [(value.dtype.name, value.shape) for value in own.out_avals] for name, own in exports.items()
        },
    }
    (folder / stablehlo.INDEX).write_text(json.dumps(index), "utf-8")
