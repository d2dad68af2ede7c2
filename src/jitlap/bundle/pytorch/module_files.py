"""Writes a module's weights and inputs into a bundle, rounded to the case's precision."""

import shutil
from collections import defaultdict
from collections.abc import Iterator

import torch

from jitlap.backends.pytorch import torch_model, training_step
from jitlap.bundle import rounding
from jitlap.bundle.given import UserTensors
from jitlap.worker import arrays, resources
from jitlap.worker.arrays import Array
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.errors import Failed, suggest
from jitlap.worker.workload import Step, Workload

Inputs = dict[str, dict[str, torch.Tensor]]
"""By stage and name."""


def save_weights(workload: Workload, bundle: Bundle) -> None:
    weights, dtype = torch_model.weights(workload), torch_model.DTYPES[bundle.weight_precision(bundle.recipe.precision)]
    resources.need_room(4 * sum(weight.numel() for weight in weights.values()), "the model in fp32")
    bundle.weights, bundle.weight_bytes = list(weights), 0
    shutil.rmtree(bundle.weight_path(0).parent, ignore_errors=True)
    for index, weight in enumerate(weights.values()):
        arrays.save(bundle.weight_path(index), rounded := torch_model.to_numpy(torch_model.cast(weight, dtype)))
        bundle.weight_bytes += rounded.nbytes


def inputs_of(workload: Workload, given: UserTensors) -> Inputs:
    """The workload's own, with the user's in their places. Of the same shape, those keep the layout."""
    inputs = {name: dict(torch_model.input_tensors(stage)) for name, stage in workload.stages.items()}
    slots = [(stage, name) for stage, tensors in inputs.items() for name in tensors]
    for (stage, name), array in given.assign(slots, "input").items():
        own, source = inputs[stage][name], workload.stages[stage]
        is_fixed = source.flops or source.traffic  # which were counted for its own shapes
        if array.ndim != own.ndim or (is_fixed and array.shape != own.shape):
            raise given.misshapen(name, array, own.shape)
        if not (own.is_floating_point() and arrays.is_float(array.dtype) and array.dtype.kind != "c"):
            array = given.typed(name, array, torch_model.to_numpy(own).dtype)
        tensor = torch_model.from_numpy(array.copy())
        inputs[stage][name] = (
            torch.empty_like(own, dtype=tensor.dtype).copy_(tensor) if own.shape == tensor.shape else tensor
        )
    return inputs


def save_inputs(inputs: Inputs, bundle: Bundle) -> dict[tuple[int, int], Array]:
    """Returns those that lost anything, as they were, by stage and position."""
    dtype, lossy = torch_model.DTYPES[bundle.input_precision(bundle.recipe.precision)], {}
    for number, stage in enumerate(bundle.stages):
        for index, tensor in enumerate(inputs[stage.name].values()):
            arrays.save(
                bundle.input_path(stage, index), rounded := torch_model.to_numpy(torch_model.cast(tensor, dtype))
            )
            if rounding.is_lossy(original := torch_model.to_numpy(tensor), rounded):
                lossy[number, index] = original
    return lossy


def stages(workload: Workload, inputs: Inputs, dtype: torch.dtype) -> Iterator[StageSpec]:
    every_input = list(dict.fromkeys(name for tensors in inputs.values() for name in tensors))
    states: dict[str, dict[str, str]] = {name: {} for name in workload.stages}
    for name, stage in workload.stages.items():
        for output, target in stage.state.items():
            # A name stands for all the tensors nested under it.
            fed = [leaf for leaf in every_input if leaf == target or leaf.startswith(f"{target}.")]
            if not fed:
                raise Failed(f"stage {name} feeds {target!r}, which no stage takes. {suggest(target, every_input)}")
            states[name] |= {f"{output}{leaf.removeprefix(target)}": leaf for leaf in fed}
    is_state = {target for state in states.values() for target in state.values()}
    for name, stage in workload.stages.items():
        views = _views({key: tensor for key, tensor in inputs[name].items() if key not in is_state})
        layouts = {
            key: list(tensor.dim_order())
            for key, tensor in inputs[name].items()
            if key not in views and tensor.layout == torch.strided and not tensor.is_contiguous()
        }
        traffic = stage.traffic * dtype.itemsize / 4
        spec = StageSpec(name, list(inputs[name]), [], states[name], layouts, stage.flops, traffic, views)
        if isinstance(stage, Step):
            own, named = training_step.parameters(stage), torch_model.weights(workload)
            trained = {id(own[key]) for key in stage.gradients if key in own}
            spec.trained.extend(key for key, weight in named.items() if id(weight) in trained)
            spec.step.update(gradients=list(stage.gradients), roots=list(stage.roots), quiet=list(stage.quiet))
        yield spec


def _views(tensors: dict[str, torch.Tensor]) -> dict[str, list[int]]:
    """The places of the inputs that have gaps, repeat their elements, or share memory with another."""
    groups: dict[object, dict[str, torch.Tensor]] = defaultdict(dict)
    for name, tensor in tensors.items():
        if tensor.layout == torch.strided and tensor.numel():
            groups[tensor.untyped_storage().data_ptr(), tensor.dtype][name] = tensor
    places: dict[str, list[int]] = {}
    for number, group in enumerate(groups.values()):
        if len(group) > 1 or not all(tensor.permute(tensor.dim_order()).is_contiguous() for tensor in group.values()):
            start = min(tensor.storage_offset() for tensor in group.values())
            places |= {
                name: [number, tensor.storage_offset() - start, *tensor.stride()] for name, tensor in group.items()
            }
    return places
