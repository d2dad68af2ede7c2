"""Reads a user's .mlir or .hlo file as a module whose entry point is `main`."""

import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jitlap.errors import InputError
from jitlap.text.decode import read_text
from jitlap.worker.arrays import BFLOAT16
from jitlap.worker.errors import Failed, Unsupported, summarise

_LARGEST = 2**31  # protocol buffers, in which XLA keeps a module, end there
_BYTECODE = b"ML\xefR"
_DTYPES: dict[str, Any] = {"i1": "bool", "bf16": BFLOAT16, "complex<f32>": "complex64", "complex<f64>": "complex128"}
_DTYPES |= {f"f{bits}": f"float{bits}" for bits in (16, 32, 64)}
_DTYPES |= {f"{sign}i{bits}": f"{sign.strip('s')}int{bits}" for sign in ("", "s", "u") for bits in (8, 16, 32, 64)}
_DONATIONS = ("tf.aliasing_output", "jax.buffer_donor", "mhlo.input_output_alias")
_XLA_DIALECTS = {"builtin", "func", "stablehlo", "mhlo", "chlo", "sdy"}

Tensor = tuple[tuple[int, ...], np.dtype[Any]]


@dataclass(frozen=True)
class Module:
    text: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    is_stablehlo: bool
    donated: bool  # whether the file gave up some arguments' buffers, which this text does not
    aliases: dict[str, str]  # of each argument that the file names, `argN`


def read(path: Path, encoding: str | None = None) -> Module:
    source = _source(path, encoding)
    if path.suffix.lower() == ".hlo":
        source = _from_hlo(path, source)
    ir, module = _parse(path, source)
    with module.context:
        entry = _entry(ir, path, module)
        kind = ir.FunctionType(ir.TypeAttr(entry.attributes["function_type"]).value)
        inputs, outputs = (
            [_tensor(ir, tensor, f"{side} {index} of {path.name}") for index, tensor in enumerate(types)]
            for side, types in (("argument", kind.inputs), ("result", kind.results))
        )
        if not outputs:
            raise Failed(f"{path.name} returns nothing, so there is nothing to check. Return its outputs")
        donated = _stop_donating(ir, module, entry)
        is_stablehlo, aliases = _dialects(ir, module) <= _XLA_DIALECTS, _aliases(entry)
        return Module(module.operation.get_asm(), inputs, outputs, is_stablehlo, donated, aliases)


def tensor_type(text: str) -> Tensor:
    """Such as `tensor<4x8xf32>`."""
    if not (match := re.fullmatch(r"tensor<((?:\d+x)*)(\w+)>", text)) or match[2] not in _DTYPES:
        raise Unsupported(f"a weight is {text}, and jitlap passes only tensors of plain numbers")
    return tuple(map(int, match[1].split("x")[:-1])), np.dtype(_DTYPES[match[2]])


def _aliases(entry: Any) -> dict[str, str]:
    """JAX and XLA keep an argument's name as its location, such as `loc("params['w']")`."""
    arguments = entry.regions[0].blocks[0].arguments if len(entry.regions[0].blocks) else []
    names = (re.match(r'loc\("([^"]+)"[()]', str(argument.location)) for argument in arguments)
    return {name[1]: f"arg{index}" for index, name in enumerate(names) if name and not re.fullmatch(r"arg\d+", name[1])}


def _source(path: Path, encoding: str | None) -> str | bytes:
    with path.open("rb") as file:
        start = file.read(40)
    if start.startswith(b"version https://git-lfs"):
        raise Failed(f"{path.name} is a Git LFS pointer: run git lfs pull")
    if start.startswith(_BYTECODE) and path.stat().st_size <= _LARGEST:
        return path.read_bytes()
    try:
        return read_text(path, _LARGEST, encoding)
    except InputError as error:
        raise Failed(str(error)) from None


def _from_hlo(path: Path, source: str | bytes) -> bytes:
    from jaxlib import _jax, xla_client

    if isinstance(source, str) and (start := source.find("constant({...})")) >= 0:  # XLA's parser would make one up
        line = source.count("\n", 0, start) + 1
        raise Failed(f"line {line} of {path.name} leaves out a constant. Dump it again with --xla_dump_large_constants")
    if isinstance(source, str) and "is_scheduled=true" in source:
        raise Unsupported(f"{path.name} is already optimised. Use the dump that ends in before_optimizations")
    try:
        module = getattr(xla_client, "hlo", _jax).hlo_module_from_text(source)
    except Exception as error:
        raise Failed(f"{path.name} cannot be read as HLO text. Mend it or dump it again: {_said(error)}") from None
    try:
        return bytes(_jax.mlir.hlo_to_stablehlo(module.as_serialized_hlo_module_proto()))
    except Exception as error:
        raise Unsupported(f"{path.name} has no StableHLO form: {_said(error)}") from None


def _parse(path: Path, source: str | bytes) -> tuple[Any, Any]:
    """With JAX's parser, or else with IREE's, which knows more dialects."""
    errors = []
    for package in [name for name in ("jax", "iree") if importlib.util.find_spec(name)] or ["jax"]:
        if package == "jax":
            from jax._src.interpreters.mlir import ir, make_ir_context
            from jaxlib.mlir.dialects import stablehlo

            context = make_ir_context()
        else:
            from iree.compiler import ir

            context = ir.Context()
        try:
            if package == "jax" and isinstance(source, bytes) and b"StableHLO_v" in source[:40]:
                return ir, stablehlo.deserialize_portable_artifact(context, source)
            return ir, ir.Module.parse(source, context)
        except (ir.MLIRError, ValueError) as error:
            errors.append(_said(error))
    cause = re.sub(r'^Unable to parse module assembly: error: "-":(\d+):(\d+):', r"at line \1, column \2:", errors[-1])
    raise Failed(f"{path.name} cannot be read as MLIR. Mend it or export it again: {cause}")


def _entry(ir: Any, path: Path, module: Any) -> Any:
    functions = {
        ir.StringAttr(op.attributes["sym_name"]).value: op.operation
        for op in module.body.operations
        if op.operation.name in ("func.func", "util.func")
    }
    public = [
        name
        for name, op in functions.items()
        if str(ir.SymbolTable.get_visibility(op) if "sym_visibility" in op.attributes else "") != '"private"'
    ]
    if "main" not in functions and len(public) != 1:
        held = f"the public functions {', '.join(public)}" if public else "no public function"
        raise Failed(f"{path.name} has {held}. Name the one to run @main")
    entry = functions["main" if "main" in functions else public[0]]
    entry.attributes["sym_name"], entry.attributes["sym_visibility"] = map(ir.StringAttr.get, ("main", "public"))
    return entry


def _stop_donating(ir: Any, module: Any, entry: Any) -> bool:
    """Every timed call gets the same arguments."""
    donations = [name for name in _DONATIONS if name in module.operation.attributes]
    for name in donations:
        del module.operation.attributes[name]
    if "arg_attrs" in entry.attributes:
        arguments = [
            {attribute.name: attribute.attr for attribute in ir.DictAttr(own)} for own in entry.attributes["arg_attrs"]
        ]
        donations += [own.pop(name) for own in arguments for name in _DONATIONS if name in own]
        entry.attributes["arg_attrs"] = ir.ArrayAttr.get([ir.DictAttr.get(own) for own in arguments])
    return bool(donations)


def _dialects(ir: Any, module: Any) -> set[str]:
    dialects = set()

    def note(op: Any) -> Any:
        dialects.add(op.name.partition(".")[0])
        return ir.WalkResult.ADVANCE

    module.operation.walk(note)
    return dialects


def _tensor(ir: Any, kind: Any, what: str) -> Tensor:
    if not isinstance(kind, ir.RankedTensorType) or str(kind.element_type) not in _DTYPES:
        raise Unsupported(f"{what} is {kind}, and jitlap passes only tensors of plain numbers")
    if not kind.has_static_shape:
        raise Unsupported(f"{what} is {kind}. Export the file again with fixed shapes")
    return tuple(kind.shape), np.dtype(_DTYPES[str(kind.element_type)])


def _said(error: Exception) -> str:
    return summarise(str(error))
