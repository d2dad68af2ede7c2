"""Moves a model's weights and inputs very slightly, so that no rounding can take a unit across a kink.

Where a ReLU's input is within rounding of zero, an honest compiler may take it for either sign, and every gradient
before it then jumps. ResNet-50 has hundreds of such units, and they move its gradients by 2%.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from jitlap.backends.pytorch import torch_model
from jitlap.bundle.gradients.distances import Distances
from jitlap.bundle.gradients.yardstick import jitter_of
from jitlap.bundle.held_out import Attempt
from jitlap.bundle.pytorch.reference import Modules
from jitlap.worker import arrays
from jitlap.worker.bundle import Bundle, StageSpec

_DRAWS = 8
_CLEAR, _AIM = 3, 8  # times what a jitter moves a unit by, which is about three times its error in fp32
_LEAST_SPREAD, _MOST_WIDENED = 1e-5, 4
_MOST_STEPS = 80
_MOST_MOVED = 1e-3  # of a tensor's size


def avoid(modules: Modules, bundle: Bundle, attempt: Attempt) -> bool:
    """Rewrites the trained weights, and the continuous inputs of both sets with eager's outputs for them.

    Says whether every unit is then clear of the kinks that `Distances` sees.
    """
    modules.use("fp32")
    sets = [bundle, bundle.on_held_out()] if bundle.held_out else [bundle]
    calls = [_Call(modules, own, stage) for own in sets for stage in bundle.stages]
    weights = {name: modules.weight(name) for stage in bundle.stages for name in stage.trained}
    free = {bundle.weight_path(bundle.weights.index(name)): weight for name, weight in weights.items()}
    free |= {path: tensor for call in calls for path, tensor in call.free.items()}
    firsts = {path: tensor.detach().clone() for path, tensor in free.items()}
    is_clear, moves = (
        _clear(calls, list(free.values())),
        {path: (own - firsts[path]).norm() for path, own in free.items()},
    )
    if not all(move <= _MOST_MOVED * firsts[path].norm() for path, move in moves.items()):
        is_clear = False
    elif any(moves.values()):
        for path, tensor in free.items():
            arrays.save(path, torch_model.to_numpy(tensor))
        bundle.notes.append("weights and inputs were moved very slightly, to take units off their kinks")
    torch_model.load_weights(modules.workload, bundle)
    for own in sets:
        attempt(own, own.tensors / "eager")
    return is_clear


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
        with (mode := Distances()):
            self._call(*(tensor.clone() for tensor in self._inputs))
        return mode.seen


def _clear(calls: Sequence[_Call], free: Sequence[Tensor]) -> bool:
    """Takes Polyak's steps on the squared shortfalls, each element in proportion to its size."""
    try:
        spreads = _spreads(calls, free)
        for _ in range(_MOST_STEPS):
            near, shortfall = _shortfall(calls, free, spreads)
            print(f"{near} units are near a kink")
            slopes = [(tensor, tensor.grad * tensor) for tensor in free if tensor.grad is not None]
            steepness = sum(float(slope.double().square().sum()) for _, slope in slopes)
            if not (near and 0 < steepness < math.inf):
                return not near
            for tensor, slope in slopes:
                tensor.data = tensor - tensor * slope * (2 * shortfall / steepness)
    except (RuntimeError, ValueError, TypeError) as error:  # as where the data decide a tensor's shape
        print("the kinks cannot be avoided:", error)
    return False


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
    return [list(map(_widened, map(torch.sqrt_, sums), own)) for sums, own in zip(squares, centres, strict=True)]


def _widened(spread: Tensor, distances: Tensor) -> Tensor:
    """In the first layers a compiler's own way of adding up outweighs what it inherits, and room is cheap."""
    is_moved = spread > 0
    relative = float(spread[is_moved].median() / distances[is_moved].abs().median()) if is_moved.any() else math.inf
    return spread * min(max(_LEAST_SPREAD / relative, 1), _MOST_WIDENED)


def _shortfall(calls: Sequence[_Call], free: Sequence[Tensor], spreads: list[list[Tensor]]) -> tuple[int, float]:
    """Counts the units that are too near a kink, and leaves the shortfall's gradient in `free`.

    A unit that is exactly on a kink, as in padding, is so for every compiler.
    """
    near, shortfall = 0, 0.0
    for tensor in free:
        tensor.grad = None
    for call, own in zip(calls, spreads, strict=True):
        with torch.enable_grad():
            parts = [torch.zeros(0)]
            for distance, spread in zip(call.distances(), own, strict=True):
                size = distance.detach().abs()
                at = ((size < _AIM * spread) & (size > 0)).nonzero(as_tuple=True)
                parts.append(distance[at].abs() / spread[at])
            near += int(((clearances := torch.cat(parts)) < _CLEAR).sum())
            if (loss := (_AIM - clearances).square().sum()).requires_grad and loss.item():
                loss.backward()
                shortfall += loss.item()
    return near, shortfall
