"""Turns a PyTorch workload's stages into training steps, from what one forward pass of each shows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from jitlap.backends.pytorch import torch_model, training_step
from jitlap.bundle.pytorch.module_files import Inputs
from jitlap.worker import gradients
from jitlap.worker.workload import Stage, Step, Workload

_KINKED = re.compile(
    r"Relu|Prelu|Rrelu|Threshold|Hard|Elu|shrink|Abs|Clamp|Where|MaskedFill|Max|Min|Amax|Amin|Topk|Sort|Median|Kthvalue"
    r"|GridSampler|Rnn|Margin"
)
"""In the names of autograd's nodes whose gradient can jump."""


def from_workload(workload: Workload, inputs: Inputs) -> tuple[Workload, set[str]]:
    """Adds the projections to `inputs`. Also gives the names of autograd's nodes that may have kinks."""
    steps, kinked = {}, set[str]()
    for name, stage in workload.stages.items():
        steps[name], kinks = _step(stage, inputs[name])
        inputs[name] |= steps[name].projections
        kinked |= kinks
    notes = [*workload.notes, *gradients.notes([name for own in inputs.values() for name in own])]
    return replace(workload, stages=steps, notes=notes), kinked


def _step(stage: Stage, inputs: dict[str, torch.Tensor]) -> tuple[Step, set[str]]:
    torch_model.train(stage.module, [])
    weights = training_step.parameters(stage)
    asking = [name for name, tensor in torch_model.input_tensors(stage) if tensor.requires_grad]
    if not asking and not weights:  # as for a single op
        asking = [name for name, tensor in inputs.items() if tensor.is_floating_point()]
    dtype = next(
        (weight.dtype for weight in torch_model.own_weights(stage).values() if weight.is_floating_point()), None
    )
    given = {name: torch_model.cast(own, dtype).detach().requires_grad_(name in asking) for name, own in inputs.items()}
    quiet: list[str] = []
    while True:
        torch_model.train(stage.module, quiet)
        result, drawing = _forward(stage, list(given.values()))
        if drawing <= set(quiet):
            break
        quiet = sorted({*quiet, *drawing})
    outputs = {name: tensor for name, tensor in torch_model.tensors(result) if tensor.requires_grad}
    leaves = {name: given[name] for name in asking} | weights
    reached = _reached(list(outputs.values()), leaves)
    of_scalars = _reached([own for own in outputs.values() if not own.ndim], leaves)  # fewer, if they are side losses
    roots, drawn = gradients.roots_of(
        {name: own.shape for name, own in outputs.items()}, reached, of_scalars == reached
    )
    reached = _reached([outputs[name] for name in roots], leaves)[::-1]  # so that a reason names where a fault begins
    projections = {name: torch.from_numpy(array) for name, array in drawn.items()}
    step = Step(stage.module, stage.inputs, gradients=reached, roots=roots, quiet=quiet, projections=projections)
    nodes = _nodes([outputs[name] for name in step.roots])
    custom = torch.autograd.function.BackwardCFunction
    return step, {node.name() for node in nodes if _KINKED.search(node.name()) or isinstance(node, custom)}


def _forward(stage: Stage, inputs: list[torch.Tensor]) -> tuple[Any, set[str]]:
    """Its result, and the layers whose own code drew random numbers. It leaves the buffers as they were."""
    names = {id(layer): name for name, layer in stage.module.named_modules()}
    running, drawing, states = [""], set[str](), [torch.get_rng_state()]

    def account() -> None:
        if not (state := torch.get_rng_state()).equal(states[0]):
            drawing.add(running[-1])
        states[0] = state

    def enter(layer: Any, *_: Any) -> None:
        account()
        running.append(names.get(id(layer), running[-1]))

    def leave(*_: Any) -> None:
        account()
        running.pop()

    homes, hooks = torch_model.places(Workload({"": stage})), torch.nn.modules.module
    buffers = [(tensor, tensor.clone()) for *_, tensor in homes if not tensor.requires_grad]
    with torch.enable_grad(), hooks.register_module_forward_pre_hook(enter), hooks.register_module_forward_hook(leave):
        result = torch_model.flat_call(stage, stage.module)(*(tensor.clone() for tensor in inputs))
    torch_model.put_back(homes)
    for buffer, first in buffers:
        buffer.data = first
    return result, drawing


def _reached(roots: Sequence[torch.Tensor], leaves: dict[str, torch.Tensor]) -> list[str]:
    reached = {id(node.variable) for node in _nodes(roots) if hasattr(node, "variable")}
    return [name for name, leaf in leaves.items() if id(leaf) in reached]


def _nodes(roots: Sequence[torch.Tensor]) -> Iterator[Any]:
    waiting, seen = [root.grad_fn for root in roots], set[Any]()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
            yield node
