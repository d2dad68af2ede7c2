"""Lets eager run large half-precision models on a CPU that has no kernels for them."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

_NAMES = ("mm", "addmm", "bmm", "baddbmm", "convolution", "convolution_backward")
_PRODUCTS = {getattr(torch.ops.aten, name).default for name in _NAMES}
_LARGE = 1 << 20  # elements of one operand


class HalfProducts(TorchDispatchMode):
    """Computes a large product in fp32 and rounds its result, as half-precision kernels do.

    PyTorch's fallback is a plain loop on one thread, which takes minutes for a product that suits a GPU.
    """

    supports_higher_order_operators = True

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op in _PRODUCTS and not types:  # a tensor subclass has its own way
            operands = [own for own in tree_leaves(args) if isinstance(own, torch.Tensor)]
            kind, *others = {own.dtype for own in operands}
            if kind in (torch.float16, torch.bfloat16) and not others and max(map(torch.numel, operands)) >= _LARGE:
                wide = op(*tree_map_only(torch.Tensor, torch.Tensor.float, args), **kwargs)
                return tree_map_only(torch.Tensor, lambda own: own.to(kind), wide)
        return op(*args, **kwargs)
