"""Gives each shape of a `vary` the inputs that the workload's function makes for it."""

from dataclasses import replace
from typing import Any

import torch

from jitlap.backends.pytorch import torch_model
from jitlap.bundle import shapes
from jitlap.bundle.preparer import Preparer
from jitlap.worker.bundle import Recipe
from jitlap.worker.errors import Failed, describe
from jitlap.worker.workload import Stage, Workload


class SweepPreparer(Preparer):
    def shaped(self, workload: Workload, recipe: Recipe) -> Workload:
        if not recipe.vary:
            return workload
        stages, largest = {}, next(iter(workload.stages.values()))
        for name, own in shapes.recipes(recipe).items():
            self.announce("build", f"making the inputs for {name}")
            with torch.enable_grad():
                (stage,) = torch_model.build(own).stages.values()
            if _constants(stage) != _constants(largest):
                raise Failed(
                    f"at {name}, the model gets other arguments besides its tensors. Take them from the tensors' shapes"
                )
            stages[name] = replace(stage, module=largest.module)
            if _weight_shapes(stage) != _weight_shapes(largest):
                _try(stages[name], name)
        sizes = [tuple(tensor.shape for _, tensor in torch_model.input_tensors(stage)) for stage in stages.values()]
        shapes.require_several(recipe, sizes)
        return replace(workload, stages=stages)


def _constants(stage: Stage) -> str:
    leaves, structure = torch.utils._pytree.tree_flatten(torch_model.named_inputs(stage))
    return repr([structure, *(leaf for leaf in leaves if isinstance(leaf, int | float | str))])


def _weight_shapes(stage: Stage) -> list[Any]:
    return [weight.shape for weight in torch_model.own_weights(stage).values()]


def _try(stage: Stage, name: str) -> None:
    """A table of positions may be longer than it need be."""
    try:
        torch_model.flat_call(stage, stage.module)(*(tensor.clone() for _, tensor in torch_model.input_tensors(stage)))
    except Exception as error:
        raise Failed(f"{shapes.OTHER_WEIGHTS.format(name)} ({describe(error)['message']})") from error
