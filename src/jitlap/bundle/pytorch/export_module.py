"""The module that exporters get for a stage."""

import contextlib
import operator
from dataclasses import replace
from typing import Any

import torch
from torch.nn.utils.stateless import _reparametrize_module

from jitlap.backends.pytorch import torch_model, training_step
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.workload import Workload


class FlatModule(torch.nn.Module):
    """A stage as exporters want it: tensors in, a tuple of tensors out, and nothing written in place.

    The weights that it writes to follow its inputs. What it leaves in those and in its inputs follows its results.
    Those that it trains come last. They are there for a trace, which knows them by their identity.
    """

    def __init__(self, workload: Workload, spec: StageSpec, precision: str = "fp32") -> None:
        super().__init__()
        stage, weights = workload.stages[spec.name], torch_model.weights(workload)
        names = {id(weight): name for name, weight in torch_model.own_weights(stage).items()}
        self.model = stage.module
        self.training = False
        self._call = training_step.flat_call(stage, lambda *args, **kwargs: self.model(*args, **kwargs), precision)
        self._count, self._written = len(spec.inputs), [spec.inputs.index(name) for name in spec.written_inputs]
        self._weights = [names[id(weights[name])] for name in spec.written_weights]

    def forward(self, *given: torch.Tensor) -> tuple[torch.Tensor, ...]:
        inputs = [
            tensor.clone() if index in self._written else tensor for index, tensor in enumerate(given[: self._count])
        ]
        weights = {name: tensor.clone() for name, tensor in zip(self._weights, given[self._count :], strict=False)}
        with _reparametrize_module(self.model, weights, tie_weights=True) if weights else contextlib.nullcontext():
            results = [tensor for _, tensor in torch_model.outputs(self._call(*inputs))]
            left = [operator.attrgetter(name)(self.model) for name in weights]
        return (*results, *(inputs[index] for index in self._written), *left)


def example_inputs(bundle: Bundle, stage: StageSpec) -> tuple[torch.Tensor, ...]:
    stage = replace(stage, inputs=stage.inputs + stage.changing_weights)
    return tuple(map(torch_model.from_numpy, bundle.inputs(stage)))


def exportable(workload: Workload, bundle: Bundle, stage: StageSpec) -> Any:
    """A training step is traced through autograd, which gives one graph of forward ops."""
    module = FlatModule(workload, stage, bundle.recipe.precision)
    if not bundle.traits.takes_gradients:
        return module
    from torch._export.utils import _compiling_state_context
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.nn.attention import SDPBackend, sdpa_kernel

    from jitlap.bundle.pytorch.backward_ops import decompositions

    inputs, weights = example_inputs(bundle, replace(stage, trained=[])), torch_model.weights(workload)
    # Fused ops have no decompositions, and libraries leave out their checks on the data when they are exported.
    with (
        sdpa_kernel(SDPBackend.MATH),
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        _compiling_state_context(),
    ):
        graph = make_fx(module, decompositions())(*inputs, *(weights[name] for name in stage.trained))
    return graph.eval()
