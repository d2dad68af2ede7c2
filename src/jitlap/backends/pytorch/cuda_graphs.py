"""Calls a compiled stage that has state so that CUDA graphs can replay it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from jitlap.worker.bundle import StageSpec


class Replays:
    """A graph writes only to inputs whose address is fixed, and its next replay overwrites its outputs."""

    def __init__(self) -> None:
        self._homes: dict[str, torch.Tensor] = {}  # of the state that is updated in place, which stages share

    def calling(self, function: Callable[..., Any], stage: StageSpec, in_place: Sequence[int]) -> Callable[..., Any]:
        def call(*given: torch.Tensor) -> Any:
            inputs = list(given)
            for index in in_place:
                inputs[index] = self._at_home(stage.inputs[index], given[index])
            torch.compiler.cudagraph_mark_step_begin()
            homes = {id(inputs[index]) for index in in_place}
            return tree_map_only(torch.Tensor, lambda own: own if id(own) in homes else own.clone(), function(*inputs))

        return call if stage.state else function

    def _at_home(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        if name not in self._homes:
            self._homes[name] = tensor.clone()
            torch._dynamo.mark_static_address(self._homes[name])
        if tensor.data_ptr() != (home := self._homes[name]).data_ptr():
            tensor.set_(home.copy_(tensor))  # so that a caller who passes it again pays for no second copy
        return home
