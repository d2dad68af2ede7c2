"""The ATen ops that a PyTorch module calls in eager mode, as launches and as events."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from jitlap.backends.pytorch.kernel_clock import KernelClock
from jitlap.worker.kernels import SMALL, Event, Flow, Launch, short_type, signature, tensor


def record(
    module: Any, call: Callable[[], None], inputs: Sequence[Any], clock: KernelClock | None = None
) -> tuple[list[Launch], list[Event]]:
    """Of one call. A launch's key is its position."""
    recorder = _Recorder(inputs, clock := clock or KernelClock())
    names = {id(part): name for name, part in module.named_modules()}
    hooks = torch.nn.modules.module
    # Hooks on the modules themselves would turn PyTorch's fused attention off.
    with (
        hooks.register_module_forward_pre_hook(lambda part, _: recorder.layers.append(names.get(id(part)))),
        hooks.register_module_forward_hook(lambda *_: recorder.leave(), always_call=True),
        clock.running(),
        recorder,
    ):
        call()
    return recorder.flow.launches, clock.events


class _Recorder(TorchDispatchMode):
    supports_higher_order_operators = True  # such as torch.cond, which then counts as one op

    def __init__(self, inputs: Sequence[Any], clock: KernelClock) -> None:
        super().__init__()
        self._clock = clock
        self.flow = Flow()
        self.layers: list[str | None] = []
        self._alive: dict[int, tuple[weakref.ref[Any], int]] = {}  # each result, and which of its op's it is
        for index, value in enumerate(inputs):
            self._add(Launch(f"input {index}", kind="input", shapes=_type(value)), [], [value])

    def leave(self) -> None:
        self.layers.pop()

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        end = self._clock.begin(key := len(self._clock.events))
        result = op(*args, **kwargs)
        end()
        reads, writes = _tensors((args, kwargs)), _tensors(result)
        name = str(op).removesuffix(".default")
        arguments = [*map(_spelled, args), *(f"{word}={_spelled(value)}" for word, value in kwargs.items())]
        text = "\n  ".join([name, *arguments, f"-> {_spelled(writes)}"])
        shapes, layer = signature(map(_type, reads), map(_type, writes)), next(filter(None, self.layers[::-1]), None)
        self._add(Launch(name, text, "library", shapes=shapes, layer=layer, key=key), reads, writes)
        return result

    def _add(self, launch: Launch, reads: list[Any], writes: list[Any]) -> None:
        """A dead tensor's id can come back as another's."""
        known, details = [], []
        for value in reads:
            alive, position = self._alive.get(id(value), (lambda: None, 0))
            if alive() is value:
                known.append(id(value))
                details.append(f"result {position}")
            else:
                details.append(str(value.tolist()) if _is_plain(value) and value.numel() <= SMALL else "weight")
        launch.detail = "; ".join(details)
        self.flow.add(launch, known, map(id, writes))
        self._alive |= {id(value): (weakref.ref(value), position) for position, value in enumerate(writes)}


def _is_plain(value: Any) -> bool:
    return bool(value.layout == torch.strided and not value.is_nested and not value.is_quantized)


def _tensors(value: Any) -> list[Any]:
    return [leaf for leaf in torch.utils._pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def _type(value: Any) -> str:
    dtype = str(value.dtype).removeprefix("torch.")
    return tensor(short_type(dtype), ["..."] if value.is_nested else value.shape)


def _spelled(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_spelled, value))}]"
    if not isinstance(value, torch.Tensor):
        return type(value).__name__ if callable(value) or " at 0x" in repr(value) else repr(value)
    is_strided = _is_plain(value) and not value.is_contiguous()
    return _type(value) + (f" strides {value.stride()}" if is_strided else "")
