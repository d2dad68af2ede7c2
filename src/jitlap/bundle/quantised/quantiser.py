"""Takes a PyTorch workload to a quantised precision, while its bundle is being made."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from jitlap.backends.pytorch import quantised, torch_model
from jitlap.bundle import given, references
from jitlap.bundle.preparer import Preparer
from jitlap.bundle.pytorch import module_files
from jitlap.bundle.pytorch.export_module import FlatModule, example_inputs
from jitlap.bundle.pytorch.reference import ModuleOracle, Modules
from jitlap.bundle.quantised import loss, static
from jitlap.bundle.quantised.weights import Weights
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.bundle import LAYERS, Bundle, Quantised, Reference, StageSpec
from jitlap.worker.errors import Failed, Unsupported
from jitlap.worker.precisions import PRECISIONS, Scheme
from jitlap.worker.workload import Stage, Workload

FLOAT = "float"
"""The folder of the float model's outputs, until the bundle is whole."""


class Quantiser:
    """`modules` are first the float ones, which have made a pass, and after `apply` the quantised ones."""

    def __init__(self, modules: Modules, bundle: Bundle, preparer: Preparer, fp64_bytes: int) -> None:
        scheme = PRECISIONS[str(bundle.recipe.quantise)].scheme
        assert scheme is not None
        self.modules, self._bundle, self._preparer, self._scheme = modules, bundle, preparer, scheme
        self._fp64_bytes, self._graphs = fp64_bytes, dict[str, Any]()
        if bundle.traits.takes_gradients:
            raise Unsupported(f"{bundle.recipe.quantise} is for inference. A training step takes fp32, fp16 or bf16")
        if bundle.quantised:
            raise Unsupported(f"the model is quantised already, by {bundle.quantised.form}. Leave precision unset")
        self._samples = {spec.name: list(self._samples_of(spec)) for spec in bundle.stages}

    def apply(self) -> None:
        bundle, workload = self._bundle, self.modules.workload
        ModuleOracle(self.modules, self._preparer.announce, 0).attempt(bundle, bundle.folder / FLOAT)
        self._preparer.announce("build", f"quantising the model to {bundle.recipe.quantise}")
        self._predictions, self._classes = self._preparer.predictions(workload, bundle), self._class_scores()
        if skipped := sorted(set(_left_in_float(workload, self._scheme))):
            bundle.notes.append(f"these layers stay in float: {', '.join(skipped)}")
        if self._scheme.has_activations:
            workload = self._static(workload)
        else:
            self._weights = Weights(workload, self._scheme, bundle.notes)
        bundle.quantised = Quantised(str(bundle.recipe.quantise), rounds_activations=self._scheme.has_activations)
        module_files.save_weights(workload, bundle)
        self.modules = Modules(workload, bundle)

    def finish(self) -> None:
        """Once the references are there."""
        bundle, workload = self._bundle, self.modules.workload
        assert bundle.quantised is not None
        self._preparer.announce("build", "measuring what quantising cost")
        scores = loss.of_outputs(bundle, bundle.folder / FLOAT)
        self.modules.use("fp32")
        if self._classes is not None:
            scores |= loss.top_agreement(self._class_scores(), self._classes)  # type: ignore[arg-type]
        if self._predictions is not None and not self._scheme.has_activations:
            scores |= loss.of_predictions(self._preparer.predictions(workload, bundle), self._predictions)  # type: ignore[arg-type]
        bundle.quantised = replace(bundle.quantised, scores=scores)
        shutil.rmtree(bundle.folder / FLOAT)
        if not self._scheme.has_activations:
            self._weights.hold_integers()
            module_files.save_weights(workload, bundle)
            bundle.weight_bytes -= self._weights.bytes_saved
        elif not bundle.reference.unchecked:
            self._add_layers()

    def _samples_of(self, spec: StageSpec) -> Iterator[tuple[torch.Tensor, ...]]:
        """The user's calibration data, as flat tensors."""
        stage, examples = self.modules.workload.stages[spec.name], example_inputs(self._bundle, spec)
        for number, sample in enumerate(stage.calibration):
            named = dict(
                torch_model.input_tensors(replace(stage, inputs=(sample,) if torch.is_tensor(sample) else sample))
            )
            if {name: own.shape for name, own in named.items()} != dict(
                zip(spec.inputs, (own.shape for own in examples), strict=True)
            ):
                shapes = ", ".join(f"{name} {list(own.shape)}" for name, own in zip(spec.inputs, examples, strict=True))
                raise Failed(f"calibration sample {number} of stage {spec.name} is unlike its inputs. Give it {shapes}")
            yield tuple(torch_model.cast(named[name], torch.float32) for name in spec.inputs)

    def _class_scores(self) -> Array | None:
        """On the inputs and the calibration data, if the model is a classifier."""
        spec, *others = self._bundle.stages
        name = "logits" if "logits" in spec.outputs else spec.outputs[0] if len(spec.outputs) == 1 else None
        if others or name is None or self._bundle.state_names:
            return None
        call, samples = self.modules.compile(spec), [example_inputs(self._bundle, spec), *self._samples[spec.name]]
        scores = [dict(torch_model.outputs(call(*map(torch.clone, sample))))[name] for sample in samples]
        is_classifier = scores[0].ndim == 2 and scores[0].shape[1] > 1 and scores[0].is_floating_point()
        return torch_model.to_numpy(torch.cat(scores)) if is_classifier else None

    def _static(self, workload: Workload) -> Workload:
        bundle, stages = self._bundle, {}
        if any(spec.written_inputs or spec.written_weights for spec in bundle.stages):
            raise Unsupported("the model writes to its inputs or buffers, which its int8 graph cannot. Use w8 or w4")
        graphs = {
            spec.name: static.observed(FlatModule(workload, spec), example_inputs(bundle, spec), self._scheme)
            for spec in bundle.stages
        }
        self._first_calls = self._drive(graphs)
        for spec in bundle.stages:
            for sample in self._samples[spec.name]:
                graphs[spec.name](*sample)
            self._graphs[spec.name] = static.converted(graphs[spec.name])
            stages[spec.name] = _saved(
                self._graphs[spec.name], example_inputs(bundle, spec), bundle, spec, workload.stages[spec.name]
            )
            spec.views.clear()
        if not any(self._samples.values()):
            source = given.inputs(bundle.recipe).source
            is_seeded = str(bundle.recipe.function).startswith("jitlap.") and not bundle.traits.stages_are_lengths
            what = source or (
                "seeded inputs. Give real ones with inputs=FILE" if is_seeded else "the workload's inputs"
            )
            bundle.notes.append(f"calibrated on {what}")
        return replace(workload, stages=stages)

    def _drive(self, graphs: dict[str, Callable[..., Any]]) -> dict[str, tuple[torch.Tensor, ...]]:
        """Makes a pass of the driver with these as its stages. Gives the inputs of each one's first call."""
        calls: dict[str, tuple[torch.Tensor, ...]] = {}
        stages = {name: Stage(graph, ()) for name, graph in graphs.items()}

        class Graphs(Modules):
            def compile(self, stage: StageSpec) -> Callable[..., Any]:
                return graphs[stage.name]

        modules = Graphs(Workload(stages), replace(self._bundle, weights=[]))
        modules.observe(self._bundle, "fp32", lambda stage, _, inputs: calls.setdefault(stage.name, tuple(inputs)))  # type: ignore[arg-type]
        return calls

    def _add_layers(self) -> None:
        whole, stages = self._bundle, {}
        reference = Reference("eager", "fp64", has_eager=True, calls=[spec.name for spec in whole.stages])
        bundle = Bundle(whole.folder / LAYERS, whole.recipe, [], reference, quantised=whole.quantised, not_varied=[])
        for own in whole.stages:
            graph, inputs = static.in_layers(self._graphs[own.name], self._first_calls[own.name])
            cuts = [f"rounding.{number}" for number in range(1, len(inputs) - len(own.inputs) + 1)]
            bundle.stages.append(spec := StageSpec(own.name, [*own.inputs, *cuts], [*own.outputs, *cuts]))
            for index, tensor in enumerate(inputs):
                arrays.save(bundle.input_path(spec, index), torch_model.to_numpy(tensor))
            stages[own.name] = _saved(graph, example_inputs(bundle, spec), bundle, spec)
        module_files.save_weights(workload := Workload(stages), bundle)
        references.complete_layers(
            bundle, ModuleOracle(Modules(workload, bundle), self._preparer.announce, self._fp64_bytes)
        )


def _left_in_float(workload: Workload, scheme: Scheme) -> Iterator[str]:
    """The kinds of layer that multiply by weights which are not quantised."""
    nn = torch.nn
    kinds = [nn.RNNBase, nn.RNNCellBase, nn.Bilinear, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d]
    kinds.append(nn.Conv3d if scheme.has_activations else nn.MultiheadAttention)
    for layer in (layer for stage in workload.stages.values() for layer in stage.module.modules()):
        if isinstance(layer, tuple(kinds)) or nn.utils.parametrize.is_parametrized(layer, "weight"):
            yield type(layer).__name__


def _saved(
    graph: Any, inputs: tuple[torch.Tensor, ...], bundle: Bundle, spec: StageSpec, like: Stage | None = None
) -> Stage:
    (path := quantised.program_path(bundle, spec.name)).parent.mkdir(parents=True, exist_ok=True)
    torch.export.save(program := torch.export.export(graph, inputs), path)
    return quantised.as_stage(program, spec.inputs, spec.outputs, like)
