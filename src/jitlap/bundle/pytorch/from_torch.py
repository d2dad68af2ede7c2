"""Makes the bundle of a PyTorch workload."""

import functools
import importlib
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from jitlap.analysis.correctness.accuracy import judge
from jitlap.backends.pytorch import torch_model
from jitlap.bundle import given, references, rounding
from jitlap.bundle.gradients import kinks, steps
from jitlap.bundle.gradients.distances import MEASURED
from jitlap.bundle.original import Original
from jitlap.bundle.preparer import preparer_for
from jitlap.bundle.pytorch import effects, module_files
from jitlap.bundle.pytorch.reference import ModuleOracle, Modules
from jitlap.bundle.quantised import torch_modules
from jitlap.worker.arrays import Array, ArrayFile
from jitlap.worker.bundle import Bundle, Recipe, Reference
from jitlap.worker.errors import Unsupported
from jitlap.worker.protocol import Announce, Lengthy
from jitlap.worker.workload import Workload

_CONSTANT = (
    "input {} holds data that compilers see as constant, and may compute ahead of time. "
    "Pass it as tensors in tuples, dicts or dataclasses"
)


def preload() -> None:
    """The first op under a dispatch mode would import this, which takes as long as PyTorch itself."""
    importlib.import_module("torch._dynamo")


def build(recipe: Recipe, folder: Path, announce: Announce, fp64_bytes: int) -> None:
    torch.set_grad_enabled(True)
    workload = torch_model.build(recipe)
    torch.set_grad_enabled(False)
    preparer = preparer_for(workload.driver, announce)
    workload, tensors = preparer.take_inputs(preparer.shaped(workload, recipe), given.inputs(recipe))
    inputs, kinked = module_files.inputs_of(workload, tensors), set[str]()
    if recipe.trains:
        workload, kinked = steps.from_workload(workload, inputs)
    bundle = Bundle(
        folder,
        recipe,
        list(module_files.stages(workload, inputs, torch_model.DTYPES[recipe.precision])),
        Reference("eager", "fp64", has_eager=True, calls=[]),
        driver=workload.driver,
        driver_options=dict(workload.options),
        notes=list(workload.notes),
        warnings=[_CONSTANT.format(name) for name in _constant_inputs(workload)],
        shares_weights=len(torch_model.weights(workload))
        < sum(len(torch_model.weights(Workload({"": stage}))) for stage in workload.stages.values()),
    )
    # Everything is rounded to the case's precision first, so the reference computes the very model that is timed.
    module_files.save_weights(workload, bundle)
    unrounded = module_files.save_inputs(inputs, bundle)
    bundle.quantised = torch_modules.recognised(workload)
    modules = Modules(workload, bundle)
    preparer.prepare(modules, bundle)

    announce("build", "running the model in eager mode to build its reference")
    _discover(modules, bundle)
    with tempfile.TemporaryDirectory() as scratch:
        truth = Original(bundle, workload, Path(scratch)) if recipe.reference and not recipe.quantise else modules
        effects.declare(bundle)
        _doubt_if_unsteady(ModuleOracle(modules, announce, fp64_bytes=0), bundle)
        if recipe.quantise:
            from jitlap.bundle.quantised.quantiser import FLOAT, Quantiser  # which needs torchao

            (quantiser := Quantiser(modules, bundle, preparer, fp64_bytes)).apply()
            truth = modules = quantiser.modules
        elif bundle.quantised:
            bundle.quantised = torch_modules.with_roundings(modules, bundle)
        oracle = ModuleOracle(truth, announce, fp64_bytes)

        def may_flip() -> bool:
            if kinked and recipe.precision == "fp32" and not (recipe.reference or recipe.expected):
                announce("build", Lengthy("taking the model's units off their kinks"))
                return not (kinks.avoid(modules, bundle, oracle.attempt) and all(map(MEASURED.fullmatch, kinked)))
            return bool(kinked)

        references.complete(bundle, oracle, functools.partial(preparer.add_held_out, modules), may_flip)
        if unrounded and not bundle.reference.unchecked:
            _doubt_if_destroyed(oracle, bundle, unrounded)
    preparer.verify(workload, bundle, folder / (FLOAT if recipe.quantise else "reference"))
    if recipe.quantise:
        quantiser.finish()
    bundle.not_varied = [*(bundle.not_varied or ()), *_constant_inputs(workload)]
    bundle.write()


def _discover(modules: Modules, bundle: Bundle) -> None:
    try:
        effects.discover(modules, bundle, bundle.folder / "first")
    except (NotImplementedError, RuntimeError) as error:
        if (precision := bundle.recipe.precision) != "fp32" and "not implemented for" in str(error):
            raise Unsupported(f"PyTorch cannot run this model in {precision}: {error}") from error
        raise


def _doubt_if_unsteady(oracle: ModuleOracle, bundle: Bundle) -> None:
    """Holds a second pass in eager mode against the first."""
    first, again = bundle.folder / "first", bundle.folder / "again"
    if not bundle.reference.unchecked:
        oracle.attempt(bundle, again)
        pairs = ((ArrayFile(again / path.name), ArrayFile(path)) for path in first.glob("*"))
        if any(judge(*pair, None, bundle.recipe.precision).problem for pair in pairs):
            why = "the model's outputs change from call to call. Pass what changes in as an input"
            bundle.reference = replace(bundle.reference, unchecked=why)
    for folder in (first, again):
        shutil.rmtree(folder, ignore_errors=True)


def _doubt_if_destroyed(oracle: ModuleOracle, bundle: Bundle, unrounded: dict[tuple[int, int], Array]) -> None:
    pairs = {key: (original, bundle.input(bundle.stages[key[0]], key[1])) for key, original in unrounded.items()}
    is_moved = None if given.expected(bundle.recipe).tensors else oracle.is_moved_by_rounding(bundle, unrounded)
    if is_moved or (is_moved is None and any(rounding.is_destroyed(*pair) for pair in pairs.values())):
        stage, index = worst = max(pairs, key=lambda key: rounding.damage(*pairs[key]))
        why = rounding.complaint(bundle.stages[stage].inputs[index], *pairs[worst])
        bundle.reference = replace(bundle.reference, doubt=why)


def _constant_inputs(workload: Workload) -> Iterator[str]:
    for stage in workload.stages.values():
        for name, value in torch_model.named_inputs(stage).items():
            others = [leaf for leaf in torch.utils._pytree.tree_leaves(value) if not isinstance(leaf, torch.Tensor)]
            if any(isinstance(leaf, np.ndarray) or torch_model.tensors(leaf) for leaf in others):
                yield name
