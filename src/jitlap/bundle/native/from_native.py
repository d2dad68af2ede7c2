"""Makes the bundle of a model that is written in tinygrad or in JAX. A fixed build of that gives its reference."""

import importlib
import shutil
import sys
import tempfile
import traceback
from collections.abc import Sequence
from dataclasses import replace
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from jitlap.analysis.correctness.accuracy import judge
from jitlap.analysis.correctness.vacuity import Lineage
from jitlap.bundle import file_reference, given, references, rounding
from jitlap.bundle.given import TensorKey
from jitlap.worker import arrays, gradients, user_function, versions
from jitlap.worker.arrays import Array
from jitlap.worker.bundle import TORCH, Bundle, Recipe, Reference, StageSpec, output_path
from jitlap.worker.errors import Failed, Unsupported, describe
from jitlap.worker.protocol import Announce
from jitlap.worker.sources import installed_release
from jitlap.worker.user_function import NUMPY, Function


class Evaluator(Protocol):
    """Runs a model with its compiler's optimisations off."""

    inputs: dict[str, Array]
    weights: dict[str, Array]  # as a worker must have them
    trained: Sequence[str]  # the weights that get a gradient
    doubt: str | None

    def run(self, inputs: Sequence[Array], is_exact: bool) -> dict[str, Array]:
        """At the case's precision, or else in fp64."""


def build(recipe: Recipe, folder: Path, announce: Announce, fp64_bytes: int, framework: str, is_fixed: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        is_fixed = is_fixed and use_release(framework)
        own = _open(recipe, framework, Path(scratch))
        stage = StageSpec("main", list(own.inputs), trained=list(own.trained))
        source = f"{framework} {versions.imported(framework) or 'itself'} with optimisation off"
        bundle = Bundle(folder, recipe, [stage], Reference(source, "fp64", True, [stage.name]), framework=framework)
        bundle.notes += gradients.notes(stage.inputs) if recipe.trains else []
        _save(own, bundle)
        announce("build", f"running the model on {framework} to build its reference")
        _discover(own, bundle)
        truth = _original(bundle, Path(scratch)) if recipe.reference else own
        if not (is_fixed or truth is not own or given.expected(recipe).tensors):
            references.doubt(
                bundle,
                f"the model runs on no release of {framework} here, so its reference comes from the build under test. "
                "Give reference or expected",
            )
        if truth:
            references.complete(bundle, _Oracle(truth, fp64_bytes))
        else:
            file_reference.complete(bundle, lambda: _Oracle(own, fp64_bytes), announce, fp64_bytes)
    bundle.write()


def evaluate(bundle: Bundle, folder: Path) -> list[int]:
    """Saves a pass of the workload itself."""
    use_release(bundle.framework)
    with tempfile.TemporaryDirectory() as scratch:
        _Oracle(_open(bundle.recipe, bundle.framework, Path(scratch)), 0).attempt(bundle, folder)
    return [len(stage.outputs) for stage in bundle.stages]


def use_release(package: str) -> bool:
    """From now on, the installed release is imported whatever else is on the path. Says whether there is one."""
    spec = installed_release(package)

    class Finder:
        def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
            return spec if name == package else None

    sys.meta_path.insert(0, Finder())
    return spec is not None


def _module(framework: str) -> Any:
    return importlib.import_module(f"jitlap.bundle.native.{framework}_evaluator")


def _open(recipe: Recipe, framework: str, scratch: Path) -> Evaluator:
    make = _module(framework).prepare(recipe, scratch)
    if (found := user_function.framework_of(value := user_function.call(recipe))) not in (framework, NUMPY):
        raise user_function.OtherFramework(found)
    if found == NUMPY and framework != "jax":
        raise Failed(f"{recipe.function} returned NumPy arrays as the inputs. Return tensors of {framework}")
    evaluator: Evaluator = make(value)
    return evaluator


def _save(own: Evaluator, bundle: Bundle) -> None:
    (stage,), precision, tensors = (
        bundle.stages,
        bundle.input_precision(bundle.recipe.precision),
        given.inputs(bundle.recipe),
    )
    bundle.weights = list(own.weights)
    for index, weight in enumerate(own.weights.values()):
        arrays.save(bundle.weight_path(index), weight)
        bundle.weight_bytes += weight.nbytes
    users = tensors.assign([(stage.name, name) for name in stage.inputs], "input")
    originals = {(stage.name, name): array for name, array in own.inputs.items()} | users
    file_reference.save_inputs(
        bundle, [rounding.cast(array, precision) for array in own.inputs.values()], tensors, originals
    )


def _discover(own: Evaluator, bundle: Bundle) -> None:
    (stage,) = bundle.stages
    first, again = (own.run(bundle.inputs(stage), is_exact=False) for _ in range(2))
    if not first:
        raise Failed(
            f"the model of {bundle.recipe.function} returns no tensor. Return some, or tuples or dicts of them"
        )
    stage.outputs.extend(first)
    if any(judge(again[name], first[name], None, bundle.recipe.precision).problem for name in first):
        why = "the model's outputs change from call to call. Pass what changes in as an input"
        bundle.reference = replace(bundle.reference, unchecked=why)
    references.doubt(bundle, own.doubt)


def _original(bundle: Bundle, scratch: Path) -> Evaluator | None:
    """The model that the setting `reference` names. None if it is PyTorch's."""
    recipe, (stage,) = user_function.reference_recipe(bundle.recipe), bundle.stages
    found = user_function.framework_of(value := user_function.call(recipe))
    if recipe.trains and found != bundle.framework:
        raise Unsupported(
            f"for mode=train, write the reference in {bundle.framework} too, so that their gradients match"
        )
    if found == TORCH:
        return None
    original: Evaluator = _NumPy(value) if found == NUMPY else _module(found).prepare(recipe, scratch)(value)
    name = f"{Path(str(recipe.file)).name}:{recipe.function}"
    if len(original.inputs) != len(stage.inputs):
        counts = f"{len(original.inputs)} tensors, and the workload {len(stage.inputs)}"
        raise Failed(f"the reference {name} takes {counts}. Make them alike")
    bundle.reference = replace(bundle.reference, source=name)
    return original


class _NumPy:
    doubt: str | None = None
    trained: Sequence[str] = ()

    def __init__(self, value: object) -> None:
        self._function, self.weights = Function.of(value), dict[str, Array]()
        self.inputs = _arrays(self._function.arguments)

    def run(self, inputs: Sequence[Array], is_exact: bool) -> dict[str, Array]:
        """It computes in fp64 either way, and the oracle rounds."""
        supply = (arrays.widen(array) if arrays.is_float(array.dtype) else array for array in inputs)
        filled = user_function.mapped(lambda own: next(supply) if _is_array(own) else own, self._function.arguments)
        return _arrays(self._function(filled))


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic)


def _arrays(value: object) -> dict[str, Array]:
    return {name: np.asarray(leaf) for name, leaf in user_function.leaves(value) if _is_array(leaf)}


class _Oracle:
    def __init__(self, evaluator: Evaluator, fp64_bytes: int) -> None:
        self._evaluator = evaluator
        fits = 8 * sum(weight.size for weight in evaluator.weights.values()) < fp64_bytes
        self._why_not = None if fits else "fp64 does not fit in memory"

    def attempt(self, bundle: Bundle, folder: Path) -> list[str]:
        self._pass(bundle, folder, is_exact=False)
        return [stage.name for stage in bundle.stages]

    def refer(self, bundle: Bundle) -> dict[TensorKey, Lineage]:
        if not self._why_not:
            try:
                self._pass(bundle, bundle.tensors / "reference", is_exact=True)
                return {}
            except Exception as error:
                traceback.print_exc()
                self._why_not = f"the model does not run in fp64 ({describe(error)['message']})"
        bundle.notes.append(f"the reference is in {bundle.recipe.precision}, because {self._why_not}")
        bundle.reference = replace(bundle.reference, precision=bundle.recipe.precision)
        references.adopt(bundle)
        return {}

    def _pass(self, bundle: Bundle, folder: Path, is_exact: bool) -> None:
        (stage,) = bundle.stages
        shutil.rmtree(folder, ignore_errors=True)
        weights = self._evaluator.weights
        if bundle.jitter and list(weights) == bundle.weights:
            self._evaluator.weights = {name: bundle.weight(index) for index, name in enumerate(weights)}
        outputs, self._evaluator.weights = self._evaluator.run(bundle.inputs(stage), is_exact), weights
        if len(outputs) != len(stage.outputs):
            counts = f"{len(outputs)} outputs, and the workload {len(stage.outputs)}"
            raise Failed(f"{bundle.reference.source} returns {counts}. Return the same ones from both")
        is_rounded = isinstance(self._evaluator, _NumPy) and not is_exact
        for index, name in enumerate(stage.outputs if outputs.keys() == set(stage.outputs) else outputs):
            array = rounding.cast(outputs[name], bundle.recipe.precision) if is_rounded else outputs[name]
            arrays.save(output_path(folder, 0, index), array)
