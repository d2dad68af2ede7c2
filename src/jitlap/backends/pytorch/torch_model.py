"""Builds a workload's PyTorch modules from its recipe, and sees them as flat functions of tensors."""

import contextlib
import dataclasses
import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from jitlap.worker import user_function
from jitlap.worker.arrays import BFLOAT16, Array
from jitlap.worker.bundle import TORCH, Bundle, Recipe
from jitlap.worker.driver import validate_driver
from jitlap.worker.errors import Failed, Unsupported
from jitlap.worker.precisions import PRECISIONS
from jitlap.worker.workload import Stage, Step, Workload

DTYPES = {name: getattr(torch, precision.activations.name) for name, precision in PRECISIONS.items()}
"""By precision, the type that a module and its inputs are cast to."""

_OTHER_DTYPES = "bool uint8 int8 int16 int32 int64 complex64 complex128"
_STORABLE = {*DTYPES.values(), *(getattr(torch, name) for name in _OTHER_DTYPES.split())}
# A Python float comes from a tensor of the case's precision, so it is no sign that the model asks for float64.
_NUMBERS = {
    (bool, torch.SymBool): torch.bool,
    (int, torch.SymInt): torch.int64,
    (float, torch.SymFloat): torch.float32,
    (complex,): torch.complex64,
}

TensorHome = tuple[dict[str, Any], str, torch.Tensor]
"""Where a module keeps a tensor, and the tensor that was there."""


def to_numpy(tensor: torch.Tensor) -> Array:
    tensor = tensor.detach().cpu().to_dense().resolve_conj().resolve_neg()
    array: Array = tensor.view(torch.int16).numpy().view(BFLOAT16) if tensor.dtype == torch.bfloat16 else tensor.numpy()
    return array


def from_numpy(array: Array) -> torch.Tensor:
    """A copy in PyTorch's own memory, whose alignment its kernels count on for speed."""
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).clone()
    return torch.from_numpy(array).clone()


def leaves(value: Any, name: str = "", within: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The values inside nested tuples, lists, dicts and objects, each with a dotted name."""
    if isinstance(value, torch.Tensor):
        yield name or "output", value
        return
    if value is None or id(value) in within or isinstance(value, torch.nn.Module | type):
        return
    children: Any
    if isinstance(value, Mapping):
        children = value.items()
    elif isinstance(value, tuple | list):
        children = zip(getattr(value, "_fields", range(len(value))), value, strict=True)
    elif dataclasses.is_dataclass(value):
        children = [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    elif hasattr(value, "__dict__") and not any(isinstance(value, kinds) for kinds in _NUMBERS):
        # Such as a transformers cache, whose other attributes are bookkeeping.
        inside = leaves(vars(value), name, (*within, id(value)))
        yield from ((key, leaf) for key, leaf in inside if isinstance(leaf, torch.Tensor))
        return
    else:
        yield name or "output", value
        return
    for key, child in children:
        yield from leaves(child, f"{name}.{key}" if name else str(key), (*within, id(value)))


def tensors(value: Any) -> list[tuple[str, torch.Tensor]]:
    return [(name, leaf) for name, leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def outputs(value: Any) -> list[tuple[str, torch.Tensor]]:
    """What a call returned, with its numbers and NumPy arrays as tensors too."""
    return [(name, tensor) for name, leaf in leaves(value) if (tensor := _as_tensor(leaf)) is not None]


def _as_tensor(leaf: Any) -> torch.Tensor | None:
    if isinstance(leaf, torch.Tensor):
        return leaf
    if isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "biufc":
        return torch.from_numpy(np.array(leaf))
    dtype = next((dtype for kinds, dtype in _NUMBERS.items() if isinstance(leaf, kinds)), None)
    return None if dtype is None else torch.scalar_tensor(leaf, dtype=dtype)


def named_inputs(stage: Stage) -> dict[str, Any]:
    """The stage's arguments by name. Positional ones take the names in the signature of `forward`."""
    if isinstance(stage.inputs, Mapping):
        return dict(stage.inputs)
    return dict(zip(user_function.argument_names(stage.module.forward, len(stage.inputs)), stage.inputs, strict=True))


def input_tensors(stage: Stage, with_projections: bool = True) -> list[tuple[str, torch.Tensor]]:
    """The tensors among the stage's arguments, in the order that `flat_call` takes them."""
    paths, _ = torch.utils._pytree.tree_flatten_with_path(named_inputs(stage))
    keys = [[getattr(key, "key", getattr(key, "name", getattr(key, "idx", key))) for key in path] for path, _ in paths]
    named = [(".".join(map(str, key)), leaf) for key, (_, leaf) in zip(keys, paths, strict=True)]
    named += stage.projections.items() if with_projections and isinstance(stage, Step) else ()
    return [(name, leaf) for name, leaf in named if isinstance(leaf, torch.Tensor)]


def flat_call(stage: Stage, function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes `function`, which takes the stage's arguments, take only the tensors among them."""
    arguments, by_name = named_inputs(stage), isinstance(stage.inputs, Mapping)
    names = list(arguments)
    if all(isinstance(value, torch.Tensor) for value in arguments.values()):
        return (lambda *given: function(**dict(zip(names, given, strict=True)))) if by_name else function

    values, structure = torch.utils._pytree.tree_flatten(arguments)

    def call(*given: torch.Tensor) -> Any:
        supply = iter(given)
        filled = structure.unflatten([next(supply) if isinstance(value, torch.Tensor) else value for value in values])
        return function(**filled) if by_name else function(*filled.values())

    return call


def build(recipe: Recipe) -> Workload:
    """Calls the workload's function with every generator seeded. Its modules come back in evaluation mode."""
    assert recipe.function is not None
    if (framework := user_function.framework_of(value := user_function.call(recipe))) not in (
        TORCH,
        user_function.NUMPY,
    ):
        raise user_function.OtherFramework(framework)
    workload = _as_workload(value, recipe.function)
    if recipe.trains:
        workload = _to_train(workload)
    if recipe.vary:
        workload = _to_vary(workload, recipe)
    for stage in workload.stages.values():
        _open_dataclasses(named_inputs(stage))
        if any(torch.nn.parameter.is_lazy(weight) for weight in stage.module.parameters()):
            flat_call(stage, stage.module.eval())(*(tensor.clone() for _, tensor in input_tensors(stage)))
        try:
            stage.module.eval()
        except NotImplementedError:  # the module of an exported program, whose mode was fixed at export
            continue
    return workload


def _to_train(workload: Workload) -> Workload:
    if workload.training:
        return _as_workload(Workload({"main": workload.training}, notes=workload.notes), "the workload")
    if any(stage.state for stage in workload.stages.values()):
        raise Unsupported(
            "this workload's stages pass state on, so none is a training step. Give its Workload a training stage"
        )
    return Workload(workload.stages, notes=workload.notes)


def _to_vary(workload: Workload, recipe: Recipe) -> Workload:
    """Each shape is the same stage so far. The bundle has their inputs."""
    stage, *others = workload.stages.values()
    if others or stage.state or workload.driver != "call":
        raise Unsupported("vary takes a model of one stage, called once. For a model from the hub, hf:NAME is that")
    return Workload(dict.fromkeys(recipe.shapes, stage), driver="sweep", notes=workload.notes)


def train(module: Any, quiet: Sequence[str]) -> None:
    """Puts it in training mode, except for the layers that are named."""
    with contextlib.suppress(NotImplementedError):  # the module of an exported program
        module.train()
    for name in quiet:
        module.get_submodule(name).training = False


def rebuild(bundle: Bundle) -> Workload:
    """The workload as its author wrote it, or as it was quantised, with the bundle's weights."""
    if bundle.recipe.quantise:
        workload: Workload = importlib.import_module("jitlap.backends.pytorch.quantised").rebuild(bundle)
    else:
        workload = build(bundle.recipe)
    if bundle.recipe.trains:
        plans: dict[str, Any] = {spec.name: spec.step for spec in bundle.stages}
        steps = {name: Step(stage.module, stage.inputs, **plans[name]) for name, stage in workload.stages.items()}
        for step in steps.values():
            train(step.module, step.quiet)
        workload = dataclasses.replace(workload, stages=steps)
    load_weights(workload, bundle)
    return workload


def weights(workload: Workload) -> dict[str, torch.Tensor]:
    """Every parameter, buffer and plain tensor attribute, once, however many modules share it."""
    by_identity: dict[int, tuple[str, torch.Tensor]] = {}
    for stage_name, stage in workload.stages.items():
        for prefix, module in stage.module.named_modules(prefix=stage_name):
            for name, value in [*module._parameters.items(), *module._buffers.items(), *vars(module).items()]:
                for path, tensor in _plain(f"{prefix}.{name}", value):
                    by_identity.setdefault(id(tensor), (path, tensor))
    return dict(by_identity.values())


def own_weights(stage: Stage) -> dict[str, torch.Tensor]:
    """By their names in the stage's module."""
    return {name.removeprefix("main."): weight for name, weight in weights(Workload({"main": stage})).items()}


def _plain(name: str, value: Any) -> Iterator[tuple[str, torch.Tensor]]:
    """A subclass, such as one of torchao's, keeps its values in other tensors."""
    if is_traceable_wrapper_subclass(value):
        for part in value.__tensor_flatten__()[0]:
            yield from _plain(f"{name}.{part}", getattr(value, part))
    elif isinstance(value, torch.Tensor) and value.dtype in _STORABLE and value.layout == torch.strided:
        yield name, value


def places(workload: Workload) -> list[TensorHome]:
    modules = {module for stage in workload.stages.values() for module in stage.module.modules()}
    homes = [home for module in modules for home in (module._parameters, module._buffers, vars(module))]
    return [(home, name, value) for home in homes for name, value in home.items() if isinstance(value, torch.Tensor)]


def put_back(originals: Sequence[TensorHome]) -> None:
    """Undoes the calls that put another tensor in a weight's place."""
    for home, name, tensor in originals:
        home[name] = tensor


def load_weights(workload: Workload, bundle: Bundle, dtype: torch.dtype | None = None) -> None:
    """Replaces the weights one at a time, so that only one copy of the model is in memory."""
    forget_bases(workload)
    present = weights(workload)
    for index, name in enumerate(bundle.weights):
        stored = cast(from_numpy(bundle.weight(index)), dtype)
        weight = present.get(name)
        if weight is None or weight.shape != stored.shape:
            raise Failed(
                f"the workload built another model this time: its weight {name} is missing or has a new shape. "
                "Make the model depend only on its params and files"
            )
        same_layout = stored if weight.is_contiguous() else torch.empty_like(weight, dtype=stored.dtype).copy_(stored)
        weight.data = same_layout


def move(workload: Workload, device: torch.device) -> None:
    """An exported graph names the device of each tensor that it makes, and that must follow the weights."""
    for weight in weights(workload).values():  # Module.to would miss plain attributes
        weight.data = weight.data.to(device)
    for stage in workload.stages.values():
        retarget(stage.module.to(device), device)


def retarget(module: Any, device: torch.device) -> None:
    for graph in (own for own in module.modules() if isinstance(own, torch.fx.GraphModule)):
        for node in graph.graph.nodes:
            node.args, node.kwargs = torch.fx.node.map_aggregate(
                (node.args, node.kwargs), lambda value: device if isinstance(value, torch.device) else value
            )
        graph.recompile()


def forget_bases(workload: Workload) -> None:
    """A buffer made by `view` would keep its old base when its data is replaced, and torch.export refuses that."""
    plain: dict[torch.Tensor, torch.Tensor] = {}
    for module in (module for stage in workload.stages.values() for module in stage.module.modules()):
        for place in (module._buffers, vars(module)):
            for name, value in place.items():
                if type(value) is torch.Tensor and value._base is not None:
                    place[name] = plain.setdefault(value, value.data)


def cast(tensor: torch.Tensor, dtype: torch.dtype | None) -> torch.Tensor:
    if dtype == torch.float64 and tensor.is_complex():
        return tensor.to(torch.complex128)
    return tensor.to(dtype) if dtype is not None and tensor.is_floating_point() else tensor


def _open_dataclasses(value: Any) -> None:
    """Lets PyTorch see the tensors in the dataclasses among some inputs, which it would otherwise take as constants."""
    pytree = torch.utils._pytree
    for leaf in pytree.tree_leaves(value):
        if dataclasses.is_dataclass(leaf) and tensors(leaf):
            if type(leaf) not in pytree.SUPPORTED_NODES:
                pytree.register_dataclass(type(leaf))
            _open_dataclasses(leaf)


class _Function(torch.nn.Module):  # type: ignore[misc]
    """A plain function as a module, whose weights are the tensors and the modules that it can reach."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        for name, value in user_function.held(function, lambda own: isinstance(own, torch.Tensor | torch.nn.Module)):
            name = name.replace(".", "_") or "model"
            while hasattr(self, name):
                name += "_"
            setattr(self, name, value)
        self.forward = function


def _as_module(model: Any) -> Any:
    return _Function(model) if callable(model) and not isinstance(model, torch.nn.Module | type) else model


def _as_workload(value: object, function: str) -> Workload:
    if isinstance(value, tuple | list) and len(value) == 2:
        module, inputs = value
        value = Workload({"main": Stage(_as_module(module), (inputs,) if isinstance(inputs, torch.Tensor) else inputs)})
    if not isinstance(value, Workload) or not value.stages:
        raise Failed(
            f"{function} returned {type(value).__name__}. Return (module, inputs), or a jitlap.Workload with stages"
        )
    for name, stage in value.stages.items():
        if not name.isidentifier() or not isinstance(stage, Stage):
            raise Failed(f"{function} returned the stage {name!r}. Name it like a variable, and make it a jitlap.Stage")
        if not isinstance(stage.module, torch.nn.Module):
            raise Failed(
                f"{function} returned {type(stage.module).__name__} as the model. Return a module or a function"
            )
        if not isinstance(stage.inputs, Sequence | Mapping):
            raise Failed(f"{function} returned {type(stage.inputs).__name__} as the inputs. Return a tuple of tensors")
    validate_driver(value, function)
    return value
