"""Exports a JAX function to StableHLO, for the backends that do not run JAX."""

from pathlib import Path

import jax

from jitlap.backends.jax import training_step
from jitlap.bundle import stablehlo_files
from jitlap.worker import arrays, user_function
from jitlap.worker.bundle import Bundle


def export(bundle: Bundle, graph: str, folder: Path, platform: str = "cpu", products: str = "") -> None:
    stablehlo_files.configure(products)
    model = training_step.model_of(user_function.call(bundle.recipe), bundle.recipe)
    model.require_weights_of(bundle)
    jitted, exports = jax.jit(model, keep_unused=True), {}
    for stage in bundle.stages:
        inputs = list(map(arrays.untag, bundle.inputs(stage)))
        if graph == "mlir":
            (folder / bundle.graph_path(graph, stage).name).write_text(jitted.lower(*inputs).as_text(), "utf-8")
        else:
            exports[stage.name] = jax.export.export(jitted, platforms=[platform])(*inputs)
    if exports:
        stablehlo_files.write(bundle, folder, exports, {name: [] for name in exports})
