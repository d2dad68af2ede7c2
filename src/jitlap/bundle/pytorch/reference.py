"""Runs a workload's unexported modules through their driver, for the outputs that compilers are judged against."""

import contextlib
import functools
import inspect
import operator
import shutil
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from jitlap.analysis.correctness import outputs
from jitlap.analysis.correctness.accuracy import ceiling_of, distance
from jitlap.analysis.correctness.vacuity import Lineage
from jitlap.backends.pytorch import torch_model, training_step
from jitlap.backends.pytorch.eager import Eager
from jitlap.bundle import references, selections
from jitlap.bundle.given import TensorKey
from jitlap.bundle.pytorch.fp64_mode import Fp64Mode, epsilons_of
from jitlap.bundle.pytorch.half_products import HalfProducts
from jitlap.bundle.pytorch.torch_selections import Selections
from jitlap.bundle.quantised import flips
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.backend import Setup
from jitlap.worker.bundle import Bundle, StageSpec, output_path
from jitlap.worker.errors import Failed, describe
from jitlap.worker.outputs import all_outputs
from jitlap.worker.program import Observer, program_for
from jitlap.worker.protocol import Announce
from jitlap.worker.workload import Workload

_CHAOS = 4  # times eager's own error, which rounding the inputs may cause in a model that magnifies any rounding


class Modules(Eager):
    """The eager backend on a workload that is already built, at any precision. `store` has its weights."""

    def __init__(self, workload: Workload, store: Bundle) -> None:
        super().__init__(Setup("cpu", store.recipe.precision, torch.get_num_threads(), {}, store.folder))
        self.workload, self.bundle, self._precision = workload, store, ""
        torch_model.forget_bases(workload)
        self._originals = torch_model.places(workload)
        self.arguments: object = None  # of the newest call, as it left them
        self._jitter: tuple[int, float] | None = None
        self.nudges: flips.Nudges | None = None

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        source = self.workload.stages[stage.name]

        def call(*given: Any, **named: Any) -> Any:
            self.arguments = given, named
            return source.module(*given, **named)

        return training_step.flat_call(source, call, self._precision or "fp32")

    def use(self, precision: str, jitter: tuple[int, float] | None = None) -> None:
        """Brings the weights to that precision, and to their first values."""
        torch_model.put_back(self._originals)
        if (precision, jitter) != (self._precision, self._jitter) or self.bundle.written:
            dtype = torch_model.DTYPES[self.bundle.weight_precision(precision)]
            torch_model.load_weights(self.workload, replace(self.bundle, jitter=jitter), dtype)
        self._precision, self._jitter = precision, jitter

    def observe(self, bundle: Bundle, precision: str, observer: Observer, mode: Fp64Mode | None = None) -> None:
        self.use(precision, bundle.jitter)
        # A model that calls torch.compile itself, as torch.cond does, would have a compiler in its own reference.
        with torch.compiler.set_stance("force_eager"), contextlib.ExitStack() as stack:
            if mode:
                stack.enter_context(mode)
                stack.enter_context(epsilons_of(torch_model.DTYPES[bundle.recipe.precision]))
            elif precision in ("fp16", "bf16"):
                stack.enter_context(HalfProducts())
            if bundle.quantised and (mode or self.nudges):
                from jitlap.bundle.quantised.rounding_mode import Rounding

                stack.enter_context(Rounding(self.nudges))
            program_for(bundle, self).observe(observer, bundle)

    def reset(self) -> None:
        """Left to `use`."""

    def upload(self, array: Array) -> Any:
        return torch_model.cast(super().upload(array), torch_model.DTYPES[self.bundle.input_precision(self._precision)])


class ModuleOracle:
    """The reference is in fp64 if the weights then take less than `fp64_bytes`, and if the model runs in it."""

    def __init__(self, modules: Modules, announce: Announce, fp64_bytes: int) -> None:
        self._modules, self._announce = modules, announce
        count = sum(weight.numel() for weight in torch_model.weights(modules.workload).values())
        self._why_not = None if 8 * count < fp64_bytes else "fp64 does not fit in memory"

    def attempt(self, bundle: Bundle, folder: Path) -> list[str]:
        calls = self._save(bundle, bundle.recipe.precision, folder)
        if bundle.is_held_out and not (bundle.spare or bundle.recipe.trains) and self._has_fast_attention():
            self._refuse_broken_hints(bundle, folder)
        return calls

    def refer(self, bundle: Bundle) -> dict[TensorKey, Lineage]:
        lineages = self._refer(bundle)
        if bundle.rule == "int8":
            for self._modules.nudges, folder in flips.passes(bundle):
                self._save(bundle, bundle.recipe.precision, folder)
            self._modules.nudges = None
        return lineages

    def _refer(self, bundle: Bundle) -> dict[TensorKey, Lineage]:
        if not self._why_not:
            self._announce("reference", "building the fp64 reference")
            try:
                return self._refer_in_fp64(bundle)
            except Exception as error:
                traceback.print_exc()
                problem = describe(error)
                self._why_not = f"the model does not run in fp64 ({problem['message']})"
                if problem["status"] == "out_of_memory":
                    self._why_not = "fp64 does not fit in memory"
        self._announce("build", "building the fp32 reference")
        shutil.rmtree(bundle.tensors / "ties", ignore_errors=True)
        bundle.notes.append(f"the reference is in fp32, because {self._why_not}")
        bundle.reference = replace(bundle.reference, precision="fp32", has_eager=True)
        if bundle.recipe.precision == "fp32":
            references.adopt(bundle)
        else:
            self._save(bundle, "fp32", bundle.tensors / "reference")
        return {}

    def is_moved_by_rounding(self, bundle: Bundle, originals: dict[tuple[int, int], Array]) -> bool | None:
        """Whether the inputs from before the cast, by stage and position, give other outputs. None if unknown."""
        if self._why_not:
            return None
        unrounded = replace(bundle, held_out=None, spare=1)
        for (stage, index), array in originals.items():
            arrays.save(unrounded.spare_path(bundle.stages[stage], index), array)
        self._save(unrounded, "fp64", folder := bundle.folder / "spare-1" / "outputs", Fp64Mode())
        exact, right, eager = (outputs.saved(bundle, place) for place in (folder, *self._folders(bundle)))
        is_moved = any(
            distance(own, other) > max(_CHAOS * distance(yardstick, own), ceiling_of(bundle.recipe.precision))
            and (arrays.is_float(own.dtype) or distance(own, other) > 0.5)
            for slot in exact
            for other, own, yardstick in zip(exact[slot], right[slot], eager[slot], strict=True)
        )
        shutil.rmtree(folder.parent)
        return is_moved

    def _folders(self, bundle: Bundle) -> Iterator[Path]:
        return (bundle.tensors / name for name in ("reference", "eager"))

    def _refer_in_fp64(self, bundle: Bundle) -> dict[TensorKey, Lineage]:
        chosen = Selections() if bundle.traits.allows_ties else None
        mode, lineages, reductions = Fp64Mode(chosen), dict[TensorKey, Lineage](), list[list[int]]()
        stashed: list[tuple[str, Lineage]] = []

        def trace(stage: StageSpec, call: int, tensors: list[torch.Tensor]) -> None:
            stashed.extend(("an argument", mode.lineage(tensor)) for tensor in _held_by(self._modules.arguments))
            reductions.append([mode.lineage(tensor).reduction for tensor in tensors])
            for index, (name, tensor) in enumerate(zip(stage.outputs, tensors, strict=True)):
                lineages[stage.name, name] = mode.lineage(tensor) | lineages.get((stage.name, name), Lineage())
                if chosen and (link := chosen.link(tensor)):
                    selections.save(bundle, call, index, *link)

        self._save(bundle, "fp64", bundle.tensors / "reference", mode, trace)
        right, eager = (outputs.saved(bundle, folder) for folder in self._folders(bundle))
        if any(
            exact.shape != rounded.shape
            for slot in right
            for exact, rounded in zip(right[slot], eager[slot], strict=True)
        ):
            raise Failed("its outputs have other shapes in fp64")
        if chosen and chosen.has_consequences:
            selections.save_consequences(
                bundle, lambda order, folder: self._save(bundle, "fp64", folder, Fp64Mode(Selections(order)))
            )
        bundle.reference = replace(bundle.reference, precision="fp64", has_eager=True, reductions=reductions)
        stashed += [(name, mode.lineage(tensor)) for name, tensor in _attributes(self._modules.workload)]
        self._doubt_if_stashed(bundle, stashed, lineages.values())
        return lineages

    def _doubt_if_stashed(self, bundle: Bundle, stashed: list[tuple[str, Lineage]], outputs: Iterable[Lineage]) -> None:
        """A tensor that a module or an argument first gets during a call is no output: a graph has no place for it."""
        shown = functools.reduce(operator.or_, outputs).work
        for name, lineage in stashed:
            if name not in self._modules.bundle.weights and lineage.work & ~shown:
                why = f"the model leaves work in {name} that no output shows. Return it, or write into a buffer"
                bundle.unexportable = bundle.unexportable or why
                references.doubt(bundle, why)

    def _save(
        self, bundle: Bundle, precision: str, folder: Path, mode: Fp64Mode | None = None, trace: Any = None
    ) -> list[str]:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        calls: list[str] = []

        def save(stage: StageSpec, result: Any, inputs: list[Any]) -> None:
            tensors = all_outputs(self._modules, stage, result, inputs)
            if len(tensors) != len(stage.outputs):
                raise Failed(
                    f"stage {stage.name} returns other outputs from call to call. Return the same ones each time"
                )
            for index, (name, tensor) in enumerate(zip(stage.outputs, tensors, strict=True)):
                if bundle.checks(len(calls), name):
                    arrays.save(output_path(folder, len(calls), index), self._modules.download(tensor))
            if trace:
                trace(stage, len(calls), tensors)
            calls.append(stage.name)

        self._modules.observe(bundle, precision, save, mode)
        return calls

    def _has_fast_attention(self) -> bool:
        layers = (layer for stage in self._modules.workload.stages.values() for layer in stage.module.modules())
        return any(isinstance(layer, torch.nn.MultiheadAttention) for layer in layers)

    def _refuse_broken_hints(self, bundle: Bundle, folder: Path) -> None:
        """PyTorch's fused attention, which no exporter takes, differs from its plain one on padding, and on a mask
        that belies `is_causal`. On such inputs no output is the right one."""
        was_enabled, plain = torch.backends.mha.get_fastpath_enabled(), folder.with_name("plain")
        torch.backends.mha.set_fastpath_enabled(False)
        try:
            self._save(bundle, bundle.recipe.precision, plain)
            pairs = ((arrays.ArrayFile(path), arrays.ArrayFile(folder / path.name)) for path in plain.iterdir())
            if any(distance(*pair) > ceiling_of(bundle.recipe.precision) for pair in pairs):
                raise Failed("PyTorch's two ways of attending disagree")
        finally:
            torch.backends.mha.set_fastpath_enabled(was_enabled)
            shutil.rmtree(plain, ignore_errors=True)


def _attributes(workload: Workload) -> Iterator[tuple[str, torch.Tensor]]:
    for stage_name, stage in workload.stages.items():
        for prefix, module in stage.module.named_modules(prefix=stage_name):
            for name, value in (*vars(module).items(), *module._buffers.items()):
                if name not in ("_parameters", "_buffers"):
                    yield from ((f"{prefix}.{name}", tensor) for tensor in _held_by(value))


def _held_by(value: object, depth: int = 2) -> Iterator[torch.Tensor]:
    """The tensors in nested lists and dicts, and `depth` objects deep, such as in a cache's layers."""
    for leaf in torch.utils._pytree.tree_leaves(value):
        if isinstance(leaf, torch.Tensor):
            yield leaf
        elif depth and not callable(leaf) and not inspect.ismodule(leaf):
            yield from _held_by(getattr(leaf, "__dict__", ()), depth - 1)
