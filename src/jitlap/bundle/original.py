"""The model that the setting `reference` names, fitted to a workload's inputs and outputs."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from jitlap.backends.pytorch import torch_model
from jitlap.bundle import given
from jitlap.bundle.gradients import steps
from jitlap.bundle.pytorch import effects, module_files
from jitlap.bundle.pytorch.reference import Modules
from jitlap.worker import user_function
from jitlap.worker.bundle import WRITTEN, Bundle
from jitlap.worker.errors import Failed
from jitlap.worker.workload import Stage, Workload


class Original(Modules):
    def __init__(self, bundle: Bundle, own: Workload | None, scratch: Path) -> None:
        """`own` is the workload itself, unless that is a file. Adds the inputs that only this model writes to."""
        recipe = user_function.reference_recipe(bundle.recipe)
        self.name = f"{Path(str(recipe.file)).name}:{recipe.function}"
        try:
            with torch.enable_grad():
                built = torch_model.build(recipe)
        except user_function.OtherFramework as other:
            raise Failed(f"the reference {self.name} is written in {other}. For this workload, use PyTorch") from None
        if len(built.stages) != len(bundle.stages):
            counts = f"{len(built.stages)} stages, and the workload {len(bundle.stages)}"
            raise Failed(f"the reference {self.name} has {counts}. Give them the same ones")
        stages = {
            spec.name: self._fitted(stage, own.stages[spec.name] if own else None, spec.inputs)
            for spec, stage in zip(bundle.stages, built.stages.values(), strict=True)
        }
        workload = replace(built, stages=stages)
        if recipe.trains:
            workload, _ = steps.from_workload(workload, module_files.inputs_of(workload, given.inputs(bundle.recipe)))
        store = replace(bundle, folder=scratch, weights=[], written=[], weight_bytes=0)
        module_files.save_weights(workload, store)
        self._returned = [[name for name in stage.outputs if not name.startswith(WRITTEN)] for stage in bundle.stages]
        super().__init__(workload, store)
        self._match(bundle, scratch)

    def unpack(self, result: Any) -> Sequence[Any]:
        """By name where the names are the workload's, and otherwise by position."""
        named = dict(outputs := torch_model.outputs(result))
        order = next((names for names in self._returned if sorted(names) == sorted(named)), None)
        return [named[name] for name in order] if order else [tensor for _, tensor in outputs]

    def weight(self, name: str) -> Any:
        return super().weight(name) if name in self.bundle.weights else torch.zeros(0)

    def _fitted(self, stage: Stage, own: Stage | None, names: list[str]) -> Stage:
        """It is called with the workload's tensors: by name if it has the same names, and otherwise by position."""
        if own and isinstance(own.inputs, Mapping):
            is_named = own.inputs.keys() == torch_model.named_inputs(stage).keys()
            return replace(stage, inputs=own.inputs if is_named else tuple(own.inputs.values()))
        if own:
            return replace(stage, inputs=own.inputs)
        if sorted(named := torch_model.named_inputs(stage)) == sorted(names):
            return replace(stage, inputs={name: named[name] for name in names})
        if (count := len(torch_model.input_tensors(stage))) != len(names):
            raise Failed(f"the reference {self.name} takes {count} tensors, and the file {len(names)}. Make them alike")
        return stage

    def _match(self, bundle: Bundle, scratch: Path) -> None:
        stages = [replace(deepcopy(stage), written_inputs=[], written_weights=[]) for stage in bundle.stages]
        effects.discover(self, seen := replace(bundle, stages=stages), scratch / "outputs")
        lacks = []
        for stage, traced, returned in zip(bundle.stages, stages, self._returned, strict=True):
            if len(traced.outputs) != len(returned):
                counts = f"{len(traced.outputs)} outputs, and the workload {len(returned)}"
                raise Failed(f"the reference {self.name} returns {counts}. Return the same ones from both")
            if traced.written_inputs and bundle.recipe.file_kind:
                raise Failed(f"the reference {self.name} writes to its input, which a file cannot. Return that instead")
            stage.written_inputs[:] = [
                name for name in stage.inputs if name in stage.written_inputs + traced.written_inputs
            ]
            lacks += [
                WRITTEN + name.partition(".")[2] for name in stage.written_weights if name not in self.bundle.weights
            ]
        bundle.warnings += [
            f"{name.removeprefix(WRITTEN)} is not checked, since the reference lacks it" for name in lacks
        ]
        unchecked = bundle.reference.unchecked or seen.reference.unchecked
        bundle.reference = replace(bundle.reference, source=self.name, unchecked=unchecked, lacks=lacks)
