"""Pieces of a StableHLO module, which is cut as text."""

import contextlib
import dataclasses
import re
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax._src.interpreters import mlir
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo as dialect

from jitlap.backends.jax import versions
from jitlap.bundle import stablehlo_files
from jitlap.bundle.cutting.graph import STAGE, Graph, Op, Piece, source_of
from jitlap.bundle.mlir_files import mlir_file, plain_xla
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.bundle import Recipe

TEXT = "piece.mlir"

_VALUE = re.compile(r"%[\w$.-]+(?:#\d+)?")
_DIMENSIONS = re.compile(r"(?<=tensor<)(?:\d+x)+")
_FILE_LINE = re.compile(r'"([^"]+\.py)":(\d+)')


class StablehloGraph(Graph):
    """The first `weight_count` of the `arguments` are weights. `export` names a piece's graph in its bundle."""

    def __init__(self, code: bytes, arguments: list[Array], weight_count: int, precision: str, export: str) -> None:
        super().__init__(precision)
        jax.config.update("jax_platforms", "cpu")
        self._export, self._context = export, mlir.make_ir_context()
        self._read(code)
        names = [f"%arg{index}" for index in range(len(arguments))]
        given = {name: self._typed(name, array) for name, array in zip(names, arguments, strict=True)}
        self.inputs, self._weights = names[weight_count:], set(names[:weight_count])
        for op in self.ops:  # what is made from the weights stays an argument, as they are
            if not self._weights.isdisjoint(op.reads):
                self._weights.update(op.writes)
        made = [name for name in self._types if name not in given and self._types[name].startswith("tensor<")]
        body = [*self._constants.values(), *self._texts]
        plain, exact = self._run(self._module(given, body, made, {}), list(given.values()))
        self.values = given | dict(zip(made, plain, strict=True))
        self._exact = None if exact is None else dict(zip(made, exact, strict=True))

    def _read(self, code: bytes) -> None:
        with self._context:
            is_portable = b"StableHLO_v" in code[:64]
            module = (
                dialect.deserialize_portable_artifact(self._context, code) if is_portable else ir.Module.parse(code)
            )
            with contextlib.suppress(Exception):  # then a call is one op
                passmanager.PassManager.parse("builtin.module(inline{default-pipeline=},symbol-dce)").run(
                    module.operation
                )
            functions = [op for op in module.body.operations if op.operation.name == "func.func"]
            (main,) = (function for function in functions if function.name.value == "main")
            self._others = [str(function) for function in functions if function is not main]
            block, state = main.body.blocks[0], ir.AsmState(main)
            *operations, end = block.operations
            self._types = {value.get_name(state): str(value.type) for value in block.arguments}
            self.outputs = [value.get_name(state) for value in end.operands]
            # An op starts at the first level of indentation, and its regions close there.
            texts = re.split(r"\n(?=  (?![ }]|cond |reducer\())", str(main))[1:-1]
            self.ops, self._texts, self._constants = [], list[str](), dict[str, str]()
            for operation, text in zip(operations, texts, strict=True):
                writes = {value.get_name(state): str(value.type) for value in operation.results}
                if (name := operation.operation.name) == "stablehlo.constant":
                    self._constants[next(iter(writes))] = text
                else:
                    reads = [value for value in _VALUE.findall(text) if value in self._types]
                    self.ops.append(Op(name, *_place(str(operation.location)), reads, list(writes)))
                    self._texts.append(text)
                self._types |= writes

    def _typed(self, name: str, array: Array) -> Array:
        """JAX may have narrowed it."""
        dtype = mlir_file.tensor_type(self._types[name])[1]
        return array if arrays.tag(np.empty(0, dtype)).dtype == array.dtype else array.astype(dtype)

    def write(self, piece: Piece, folder: Path) -> None:
        passed = {name: array for name, array in piece.weights.items() if name in self._weights}
        literals = [
            f"  {_plain(name)} = stablehlo.constant {_dense(array)} : {_resized(self._types[name], array.shape)}"
            for name, array in piece.weights.items()
            if name not in passed
        ]
        arguments, taken = passed | piece.inputs, {*piece.inputs, *piece.weights}
        ops = [
            _VALUE.sub(lambda match: _plain(match[0]) if match[0] in taken else match[0], self._texts[i])
            for i in piece.ops
        ]
        text = self._module(
            arguments, [*literals, *(_shrunk(op, piece.sizes) for op in ops)], piece.outputs, piece.sizes
        )
        if piece.is_start:
            plain = [self.values[name] for name in piece.outputs]
            exact = None if self._exact is None else [self._exact[name] for name in piece.outputs]
        else:
            plain, exact = self._run(text, list(arguments.values()))
        recipe = Recipe(None, TEXT) if self._export == "mlir" else Recipe("piece", "piece.py")
        bundle = self.bundle(piece, folder, dataclasses.replace(recipe, precision=self.precision), plain, exact)
        (folder / TEXT).write_text(text, "utf-8")
        (folder / self._export).mkdir()
        bundle.weights = list(passed)
        for index, weight in enumerate(passed.values()):
            arrays.save(bundle.weight_path(index), weight)
        if self._export == "mlir":
            bundle.graph_path("mlir", bundle.stages[0]).write_text(text, "utf-8")
        else:
            with versions.enable_x64():
                results = [(arrays.untag(array).dtype, array.shape) for array in plain]
                platform = (self._export.split("-") + ["cpu"])[1]  # noqa: RUF005
                code = dialect.serialize_portable_artifact_str(text, dialect.get_current_version())
                exported = versions.wrapped(code, list(arguments.values()), results, platform)
                stablehlo_files.write(bundle, folder / self._export, {STAGE: exported}, {STAGE: [*range(len(passed))]})
        bundle.write()

    def _module(
        self, arguments: Mapping[str, Array], body: list[str], outputs: list[str], sizes: Mapping[int, int]
    ) -> str:
        declared = ", ".join(
            f"{_plain(name)}: {_resized(self._types[name], own.shape)}" for name, own in arguments.items()
        )
        types = _shrunk(", ".join(self._types[name] for name in outputs), sizes)
        lines = [
            f"func.func public @main({declared}) -> ({types}) {{",
            *body,
            f"  return {', '.join(outputs)} : {types}",
            "}",
        ]
        text = "\n".join(lines)
        text = "\n".join(["module @piece {", text, *(self._others if "call @" in text else []), "}", ""])
        ir.Module.parse(text, self._context)  # XLA aborts on some invalid modules
        return text

    def _run(self, text: str, arguments: Sequence[Array]) -> tuple[list[Array], list[Array] | None]:
        plain = plain_xla.compiled(text, is_exact=False)(arguments)
        try:
            return plain, plain_xla.compiled(text, is_exact=True)(arguments)
        except Exception:  # as where it reads a float's bits
            traceback.print_exc()
            return plain, None


def _place(location: str) -> tuple[str | None, str | None]:
    """The layer and the source. An op that was inlined has those of its call too."""
    paths = re.findall(r'"(jit\([^"]*)"', location)
    scopes = [part for path in paths for part in path.split("/")[:-1] if "(" not in part]
    frames = [(file, int(line)) for file, line in _FILE_LINE.findall(location)]
    return next(iter(scopes), None), source_of(frames[::-1])


def _plain(name: str) -> str:
    """One of several results cannot be declared under its own name, and arguments must not be numbered."""
    return name if name.startswith("%arg") else f"%given_{name[1:].replace('#', '_')}"


def _resized(kind: str, shape: Sequence[int]) -> str:
    return _DIMENSIONS.sub("".join(f"{length}x" for length in shape), kind)


def _shrunk(text: str, sizes: Mapping[int, int]) -> str:
    def shrink(match: Any) -> str:
        return "".join(f"{sizes.get(int(length), length)}x" for length in match[0].split("x")[:-1])

    return _DIMENSIONS.sub(shrink, text) if sizes else text


def _dense(array: Array) -> str:
    flat = np.ascontiguousarray(array).reshape(-1)
    flat = flat[:1] if flat.tobytes() == flat[:1].tobytes() * flat.size else flat
    if array.dtype == bool or (array.dtype.kind in "iu" and flat.size == 1):
        return f"dense<{str((array if flat.size > 1 else flat[0]).tolist()).lower()}>" if flat.size else "dense<>"
    return f'dense<"0x{flat.tobytes().hex()}">'
