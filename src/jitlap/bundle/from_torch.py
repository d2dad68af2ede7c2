"""Makes the bundle of a PyTorch workload."""

import traceback
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from jitlap.backends import torch_model
from jitlap.bundle import reference, text, training
from jitlap.worker import arrays, resources
from jitlap.worker.bundle import Bundle, Recipe, Reference, StageSpec
from jitlap.worker.errors import Failed, Unsupported, describe, suggest
from jitlap.worker.protocol import Announce
from jitlap.worker.workload import LanguageModel, Training, Workload


def build(recipe: Recipe, folder: Path, announce: Announce, fp64_bytes: int) -> None:
    torch.set_grad_enabled(True)
    workload = torch_model.build(recipe)
    torch.set_grad_enabled(False)
    dtype = torch_model.DTYPES[recipe.precision]
    weights = torch_model.weights(workload)
    bundle = Bundle(
        folder,
        recipe,
        list(_stages(workload, dtype)),
        Reference("eager", "fp64", has_eager=True, calls=[]),
        list(weights),
        driver=workload.driver,
        driver_options=dict(workload.options),
        notes=list(workload.notes),
        shares_weights=len(weights)
        < sum(len(torch_model.weights(Workload({"": s}))) for s in workload.stages.values()),
    )
    count = sum(weight.numel() for weight in weights.values())
    resources.need_room(4 * count, "the model in fp32")
    # Everything is rounded to the case's precision first, so the reference computes the very model that is timed.
    for index, weight in enumerate(weights.values()):
        arrays.save(bundle.weight_path(index), rounded := torch_model.to_numpy(torch_model.cast(weight, dtype)))
        bundle.weight_bytes += rounded.nbytes
    dtype = torch_model.DTYPES[bundle.input_precision(recipe.precision)]
    for stage in bundle.stages:
        for index, (_, tensor) in enumerate(torch_model.input_tensors(workload.stages[stage.name])):
            arrays.save(bundle.input_path(stage, index), torch_model.to_numpy(torch_model.cast(tensor, dtype)))

    if isinstance(workload, Training):
        announce("build", "reading the training data")
        training.add_data(workload, bundle)
        training.add_starts(workload, bundle)
    if isinstance(workload, LanguageModel):
        announce("build", "generating the reference's tokens")
        torch_model.load_weights(workload, bundle, torch.float32)
        text.add_reference(workload, bundle)

    announce("build", "running the model in eager mode to build its reference")
    try:
        eager = reference.run(workload, bundle, recipe.precision, folder / "eager")
    except (NotImplementedError, RuntimeError) as error:
        if recipe.precision != "fp32" and "not implemented for" in str(error):
            raise Unsupported(f"PyTorch cannot run this model in {recipe.precision}: {error}") from error
        raise
    bundle.warnings += [*eager.warnings, *_constant_inputs(workload)]
    if eager.written:
        bundle.written = eager.written
        bundle.warnings.append(
            f"the model writes to its weight {eager.written[0]}, which an exported graph does not. Make that state"
        )
    if eager.unchecked is None and not reference.repeats(workload, bundle, eager):
        eager.unchecked = "the model's outputs change from call to call. Pass what changes in as an input"
    bundle.reference = replace(bundle.reference, calls=eager.calls, unchecked=eager.unchecked)
    _add_reference(workload, bundle, eager, announce, 8 * count < fp64_bytes)
    if isinstance(workload, LanguageModel):
        text.check_reference(bundle)
    bundle.write()


def _add_reference(workload: Workload, bundle: Bundle, eager: reference.Pass, announce: Announce, fits: bool) -> None:
    folder, recipe = bundle.folder, bundle.recipe
    why_not = "fp64 does not fit in memory"
    if fits:
        announce("reference", "building the fp64 reference")
        try:
            exact = reference.run(workload, bundle, "fp64", folder / "reference", like=eager)
        except Exception as error:
            traceback.print_exc()
            if (problem := describe(error))["status"] != "out_of_memory":
                why_not = f"the model does not run in fp64 ({problem['message']})"
        else:
            bundle.reference = replace(bundle.reference, reductions=exact.reductions)
            return

    announce("build", "building the fp32 reference")
    bundle.notes.append(f"the reference is in fp32, because {why_not}")
    if recipe.precision == "fp32":
        reference.adopt(folder / "eager", folder / "reference")
    else:
        reference.run(workload, bundle, "fp32", folder / "reference", like=eager)
    bundle.reference = replace(bundle.reference, precision="fp32", has_eager=recipe.precision != "fp32")


def _constant_inputs(workload: Workload) -> Iterator[str]:
    for stage in workload.stages.values():
        for name, value in torch_model.named_inputs(stage).items():
            others = [leaf for leaf in torch.utils._pytree.tree_leaves(value) if not isinstance(leaf, torch.Tensor)]
            if any(isinstance(leaf, np.ndarray) or torch_model.tensors(leaf) for leaf in others):
                yield (
                    f"input {name} holds data that compilers see as constant, and may compute ahead of time. "
                    "Pass it as tensors in tuples, dicts or dataclasses"
                )


def _stages(workload: Workload, dtype: torch.dtype) -> Iterator[StageSpec]:
    inputs = {name: dict(torch_model.input_tensors(stage)) for name, stage in workload.stages.items()}
    every_input = list(dict.fromkeys(name for tensors in inputs.values() for name in tensors))
    for name, stage in workload.stages.items():
        state: dict[str, str] = {}
        for output, target in stage.state.items():
            # A name stands for all the tensors nested under it.
            fed = [leaf for leaf in every_input if leaf == target or leaf.startswith(f"{target}.")]
            if not fed:
                raise Failed(f"stage {name} feeds {target!r}, which no stage takes. {suggest(target, every_input)}")
            state |= {f"{output}{leaf.removeprefix(target)}": leaf for leaf in fed}
        layouts = {key: list(tensor.dim_order()) for key, tensor in inputs[name].items() if not tensor.is_contiguous()}
        traffic = stage.traffic * dtype.itemsize / 4
        yield StageSpec(name, list(inputs[name]), state=state, layouts=layouts, flops=stage.flops, traffic=traffic)
