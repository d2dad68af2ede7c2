"""Runs a quantised PyTorch model so that its roundings can be seen, and flipped."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from jitlap.backends.pytorch.quantised_ops import PLAIN
from jitlap.bundle.quantised.flips import Nudges


class Rounding(TorchDispatchMode):
    """Runs the quantising ops in plain arithmetic, and counts the roundings. `nudges` flip those that can flip."""

    supports_higher_order_operators = True

    def __init__(self, nudges: Nudges | None = None) -> None:
        super().__init__()
        self._nudges, self.count = nudges, 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op in PLAIN:
            with self:
                return PLAIN[op](*args, **kwargs or {})
        if op in (torch.ops.aten.round.default, torch.ops.aten.round_.default):
            self.count += 1
            if self._nudges:  # in fp32, since half precision would lose the nudge
                nudged = (args[0].float() + torch.from_numpy(self._nudges(args[0].shape))).round().to(args[0].dtype)
                return args[0].copy_(nudged) if op is torch.ops.aten.round_.default else nudged
        return op(*args, **kwargs or {})
