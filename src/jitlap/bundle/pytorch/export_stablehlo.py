"""Exports a workload's stages to StableHLO, through torch.export and torchax, with the weights as arguments."""

import contextlib
import importlib
import itertools
import re
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np
import torch
from torch.export.graph_signature import InputKind, OutputKind

from jitlap.backends.common.onnx_file import module_path
from jitlap.backends.pytorch import torch_model
from jitlap.bundle import stablehlo_files
from jitlap.bundle.pytorch.export_module import example_inputs, exportable
from jitlap.worker import arrays
from jitlap.worker.bundle import Bundle
from jitlap.worker.errors import Unsupported
from jitlap.worker.sources import frames_in, user_frame
from jitlap.worker.workload import Workload

_NUMBERS = (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.item.default)


def export(workload: Workload, bundle: Bundle, folder: Path, platform: str = "cpu", products: str = "") -> None:
    """JAX lowers some ops differently for each platform, and needs no GPU to do so."""
    with torch.no_grad():
        programs = [
            torch.export.export(exportable(workload, bundle, stage), example_inputs(bundle, stage))
            for stage in bundle.stages[: 1 if bundle.traits.is_one_trace else None]
        ]
    if bundle.quantised:
        plain = importlib.import_module("jitlap.backends.pytorch.quantised_ops").PLAIN
        programs = [program.run_decompositions(plain) for program in programs]
    _import_torchax()  # only now, because importing it changes how PyTorch's own modules run
    from torchax.decompositions import DECOMPOSITIONS

    present = torch_model.weights(workload)
    index_of = {_identity(present[name]): index for index, name in enumerate(bundle.weights)}
    inputs = [example_inputs(bundle, stage) for stage in bundle.stages]
    # JAX narrows 64-bit types unless told otherwise, and that is how its users run it where nothing is lost.
    x64 = any(map(_needs_64_bits, [*present.values(), *(tensor for group in inputs for tensor in group)]))
    x64 = x64 or any(map(_has_doubles, programs))
    stablehlo_files.configure(products)
    jax.config.update("jax_enable_x64", x64)

    used, exports = {}, {}
    lowered = [
        _as_jax(program.run_decompositions().run_decompositions(DECOMPOSITIONS), index_of) for program in programs
    ]
    for stage, examples, (function, weights) in zip(bundle.stages, inputs, itertools.cycle(lowered)):
        used[stage.name] = [index_of[_identity(weight)] for weight in weights]
        donated = [len(weights) + index for index in bundle.cache_inputs(stage)]
        jitted = jax.jit(function, keep_unused=True, donate_argnums=donated)
        exports[stage.name] = jax.export.export(jitted, platforms=[platform])(*map(_shape, [*weights, *examples]))
    stablehlo_files.write(bundle, folder, exports, used)


def _as_jax(program: Any, index_of: dict[object, int]) -> tuple[Callable[..., Any], list[torch.Tensor]]:
    """A JAX function of the bundle's weights and then the inputs, and the weights that it takes."""
    from torchax.export import JaxInterpreter
    from torchax.ops.ops_registry import all_aten_ops

    graph = program.graph_module
    for node in list(graph.graph.nodes):
        if node.target is torch.ops.aten._assert_tensor_metadata.default:
            graph.graph.erase_node(node)
        elif node.target in _NUMBERS:
            node.target = _number
        elif isinstance(node.target, torch._ops.OperatorBase):
            op = all_aten_ops.get(node.target) or all_aten_ops.get(getattr(node.target, "overloadpacket", None))
            if op is None or not op.is_jax_function:
                raise Unsupported(f"torchax has no JAX lowering of {node.target}")

    stored = {**program.state_dict, **program.constants}
    signature = program.graph_signature
    lifted = [stored[spec.target] for spec in signature.input_specs if spec.kind != InputKind.USER_INPUT]
    weights = [tensor for tensor in lifted if _identity(tensor) in index_of]

    class Scoped(JaxInterpreter):  # type: ignore[misc]
        """Names each op after its layer, which XLA then tells of the kernels."""

        def run_node(self, node: Any) -> Any:
            paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
            layer = module_path(paths[-1]) if paths else None
            with jax.named_scope(layer) if layer else contextlib.nullcontext():
                return _as_if_at(node.meta.get("stack_trace") or "", super().run_node, node)

    def function(*arguments: Any) -> tuple[Any, ...]:
        given = iter(arguments)
        values = [next(given) if _identity(tensor) in index_of else _constant(tensor) for tensor in lifted]
        results = Scoped(graph).run(*values, *given, enable_io_processing=False)
        specs = signature.output_specs
        return tuple(result for result, spec in zip(results, specs, strict=True) if spec.kind == OutputKind.USER_OUTPUT)

    return function, weights


def _as_if_at(stack: str, function: Callable[[Any], Any], argument: Any) -> Any:
    """JAX gives each op the places on Python's stack, so the model's own line is put there."""
    if not (frame := user_frame(frames_in(stack))):
        return function(argument)
    code = (lambda: function(argument)).__code__.replace(co_filename=frame[0], co_firstlineno=frame[1])
    return types.FunctionType(code, {}, closure=(lambda: function(argument)).__closure__)()


def _number(array: Any) -> Any:
    """A Python number that the model takes out of a tensor stays in the graph, as wide as JAX has it."""
    return array.reshape(()).astype({"i": int, "u": int, "b": bool}.get(array.dtype.kind, float))


def _identity(tensor: torch.Tensor) -> object:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


def _constant(tensor: torch.Tensor) -> Any:
    return jax.numpy.asarray(arrays.untag(torch_model.to_numpy(tensor)))


def _shape(tensor: torch.Tensor) -> Any:
    dtype = arrays.untag(torch_model.to_numpy(tensor)).dtype
    return jax.ShapeDtypeStruct(tuple(tensor.shape), jax.dtypes.canonicalize_dtype(dtype))


def _needs_64_bits(tensor: torch.Tensor) -> bool:
    return bool(tensor.dtype == torch.int64 and tensor.numel() and tensor.abs().max() > np.iinfo(np.int32).max)


def _has_doubles(program: Any) -> bool:
    values = torch.utils._pytree.tree_leaves([node.meta.get("val") for node in program.graph.nodes if node.users])
    return any(getattr(value, "dtype", None) in (torch.float64, torch.complex128) for value in values)


def _import_torchax() -> None:
    """torchax 0.0.13 lists overloads for named tensors, which torch 2.13 removed. It gets stand-ins for them."""
    packet = torch._ops.OpOverloadPacket
    look_up = packet.__getattr__

    def tolerant(self: Any, name: str) -> Any:
        try:
            return look_up(self, name)
        except AttributeError:
            if re.search(r"[Dd]imname|(^|_)names(_|$)", name) and not name.startswith("_"):
                return object()
            raise

    with mock.patch.object(packet, "__getattr__", tolerant):
        importlib.import_module("torchax.export")
        importlib.import_module("torchax").default_env()  # registers the lowerings
