"""Moves a model's weights and inputs very slightly, so that no rounding can take a unit across a kink.

Where a ReLU's input is within rounding of zero, an honest compiler may take it for either sign, and every gradient
before it then jumps. ResNet-50 has hundreds of such units, and they move its gradients by 2%.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from jitlap.backends.pytorch import torch_model
from jitlap.bundle.gradients.yardstick import jitter_of
from jitlap.bundle.held_out import Attempt
from jitlap.bundle.pytorch.reference import Modules
from jitlap.worker import arrays
from jitlap.worker.bundle import Bundle, StageSpec

Tensor = torch.Tensor

_DRAWS = 8
_CLEAR, _AIM = 5, 10  # times what a jitter moves a unit by, which is about three times its error in fp32
_MOST_STEPS = 40
_MOST_MOVED = 1e-3  # of a tensor's size


def avoid(modules: Modules, bundle: Bundle, attempt: Attempt) -> None:
    """Rewrites the trained weights, and the continuous inputs of both sets with eager's outputs for them."""
    modules.use("fp32")
    sets = [bundle, bundle.on_held_out()] if bundle.held_out else [bundle]
    calls = [_Call(modules, own, stage) for own in sets for stage in bundle.stages]
    weights = {name: modules.weight(name) for stage in bundle.stages for name in stage.trained}
    free = {bundle.weight_path(bundle.weights.index(name)): weight for name, weight in weights.items()}
    free |= {path: tensor for call in calls for path, tensor in call.free.items()}
    firsts = {path: tensor.detach().clone() for path, tensor in free.items()}
    if _clear(calls, list(free.values())) and all(
        (tensor - firsts[path]).norm() <= _MOST_MOVED * firsts[path].norm() for path, tensor in free.items()
    ):
        for path, tensor in free.items():
            arrays.save(path, torch_model.to_numpy(tensor))
        bundle.notes.append("weights and inputs were moved by a few roundings, so that no unit lies on a kink")
    torch_model.load_weights(modules.workload, bundle)
    for own in sets:
        attempt(own, own.tensors / "eager")


class _Call:
    def __init__(self, modules: Modules, bundle: Bundle, stage: StageSpec) -> None:
        step = modules.workload.stages[stage.name]
        self._call = torch_model.flat_call(step, step.module)
        given = bundle.inputs(stage)[: len(torch_model.input_tensors(step, with_projections=False))]
        self._inputs = list(map(torch_model.from_numpy, given))
        self.free = {
            bundle.input_path(stage, index): self._inputs[index].requires_grad_()
            for index, array in enumerate(given)
            if arrays.is_continuous(array) and stage.inputs[index] not in stage.views
        }

    def distances(self) -> list[Tensor]:
        with _Distances() as mode:
            self._call(*(tensor.clone() for tensor in self._inputs))
        return mode.seen


def _clear(calls: Sequence[_Call], free: Sequence[Tensor]) -> bool:
    """Polyak's steps on the squared shortfalls, each element in proportion to its size. Says whether any was made."""
    try:
        spreads = _spreads(calls, free)
        for count in range(_MOST_STEPS):
            if not _step(calls, free, spreads):
                return count > 0
    except (RuntimeError, ValueError) as error:  # as where the data decide a tensor's shape
        print("the kinks cannot be avoided:", error)
        return False
    return True


def _spreads(calls: Sequence[_Call], free: Sequence[Tensor]) -> list[list[Tensor]]:
    """How far a jitter moves each distance, as an RMS."""
    centres, firsts = [call.distances() for call in calls], [tensor.data for tensor in free]
    squares, random = [list(map(torch.zeros_like, own)) for own in centres], torch.Generator().manual_seed(0)
    for _ in range(_DRAWS if any(centres) else 0):
        for tensor, first in zip(free, firsts, strict=True):
            tensor.data = first * (1 + jitter_of("fp32") * torch.randn(first.shape, generator=random))
        for call, own, sums in zip(calls, centres, squares, strict=True):
            for moved, centre, total in zip(call.distances(), own, sums, strict=True):
                total += (moved - centre).nan_to_num(0, 0, 0).square() / _DRAWS
    for tensor, first in zip(free, firsts, strict=True):
        tensor.data = first
    return [[total.sqrt_() for total in sums] for sums in squares]


def _step(calls: Sequence[_Call], free: Sequence[Tensor], spreads: list[list[Tensor]]) -> bool:
    """Says whether a unit was too near a kink. One exactly on it, as in padding, is so for every compiler."""
    near, shortfall = 0, 0.0
    for tensor in free:
        tensor.grad = None
    for call, own in zip(calls, spreads, strict=True):
        with torch.enable_grad():
            parts = []
            for distance, spread in zip(call.distances(), own, strict=True):
                size = distance.detach().abs()
                at = ((size < _AIM * spread) & (size > 0)).nonzero(as_tuple=True)
                parts.append(distance[at].abs() / spread[at])
            if (clearances := torch.cat([torch.zeros(0), *parts])).numel() and clearances.requires_grad:
                (loss := (_AIM - clearances).square().sum()).backward()
                near, shortfall = near + int((clearances < _CLEAR).sum()), shortfall + loss.item()
    slopes = [(tensor, tensor.grad * tensor) for tensor in free if tensor.grad is not None]
    steepness = sum(float(slope.double().square().sum()) for _, slope in slopes)
    print(f"{near} units are near a kink")
    if not (near and 0 < steepness < math.inf):
        return False
    for tensor, slope in slopes:
        tensor.data = tensor - tensor * slope * (2 * shortfall / steepness)
    return True


class _Distances(TorchFunctionMode):
    """Keeps how far each unit is from each of its kinks."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[Tensor] = []

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = function.__name__.partition(".")[0].strip("_").removesuffix("_with_indices"), kwargs or {}
        if name in _KINKS and args and isinstance(args[0], Tensor) and args[0].dtype == torch.float32:
            self.seen += [own.flatten() for own in _KINKS[name](*args, **kwargs)]
        return function(*args, **kwargs)


def _at(*kinks: float) -> Callable[..., list[Tensor]]:
    return lambda values, *_, **__: [values - kink for kink in kinks]


def _at_arguments(values: Tensor, *bounds: Any, **named: Any) -> list[Tensor]:
    given = (bound for bound in (*bounds, *named.values()) if not isinstance(bound, bool | None))
    return [values - bound for bound in given]


def _in_windows(values: Tensor, rank: int, kernel_size: Any, stride: Any, padding: Any, dilation: Any) -> list[Tensor]:
    """The lead of each window's largest value over the next."""
    sizes = (
        torch.as_tensor(size).expand(rank).tolist() for size in (kernel_size, stride or kernel_size, padding, dilation)
    )
    for axis, (size, step, pad, gap) in enumerate(zip(*sizes, strict=True), values.ndim - rank):
        widths = [0, 0] * (values.ndim - 1 - axis) + [pad, pad + step - 1]  # which covers ceil_mode
        values = functional.pad(values, widths, value=torch.finfo(values.dtype).min)
        values = values.unfold(axis, gap * (size - 1) + 1, step)[..., ::gap]
    if (windows := values.flatten(-rank)).shape[-1] < 2:
        return []
    largest = windows.topk(2).values
    return [largest[..., 0] - largest[..., 1]]


def _pool(rank: int) -> Callable[..., list[Tensor]]:
    def leads(
        values: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, *_: Any, **__: Any
    ) -> Any:
        return _in_windows(values, rank, kernel_size, stride, padding, dilation)

    return leads


_KINKS: dict[str, Callable[..., list[Tensor]]] = {
    **dict.fromkeys(("relu", "leaky_relu", "prelu", "selu", "abs"), _at(0)),
    **dict.fromkeys(("hardswish", "hardsigmoid"), _at(-3, 3)),
    **dict.fromkeys(("hardtanh", "clamp", "clip", "clamp_min", "clamp_max", "maximum", "minimum"), _at_arguments),
    **dict.fromkeys(("gt", "ge", "lt", "le"), _at_arguments),
    **{f"max_pool{rank}d": _pool(rank) for rank in (1, 2, 3)},
    "relu6": _at(0, 6),
}
