"""The Python module that Inductor writes: its kernels, and the calls that its wrapper makes."""

import ast
import contextlib
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from jitlap.backends.common.script_hook import Keep
from jitlap.worker.kernels import SMALL, UNKNOWN, Flow, Launch, short_type, signature, tensor

_FROZEN = re.compile(r"^(\w+) = None  # device\(.*?\) torch\.(\w+) \(([\d, ]*)\)", re.MULTILINE)
_WRAPPERS = re.compile(r"call|partition_\d+|.*_graph_\d+.*|subgraph.*")
_HARMLESS = re.compile(r"assert|_guard|set_device|record_stream|\.(clear|append|extend)$|_graph_|subgraph|partition")
_NO_CALL = ast.Call(ast.Name(""), [], [])
_LIBRARIES = ("extern_kernels.", "torch.ops.", "aten.")


@dataclass
class _Tensor:
    storage: str
    dtype: str = ""
    shape: list[str] = field(default_factory=list)
    layout: str = ""
    which: str = ""  # which of a call's results it is, or its values

    def __str__(self) -> str:
        return tensor(short_type(self.dtype), self.shape) if self.dtype or self.shape else "tensor"


def launches(source: str, module: Any = None, layers: Mapping[str, str] | None = None) -> list[Launch]:
    """The loaded `module` has the constants, and a launch's key is its file and line. `layers` are by buffer."""
    return _Wrapper(source, module, layers or {}).flow.launches


class _Wrapper:
    def __init__(self, source: str, module: Any, layers: Mapping[str, str]) -> None:
        self.flow, self._file, self._layers = Flow(), getattr(module, "__file__", ""), layers
        self._tensors = {
            name: _Tensor(name, kind, re.findall(r"\d+", dims)) for name, kind, dims in _FROZEN.findall(source)
        }
        for name, constant in self._tensors.items():
            value = getattr(module, name, None)
            if value is not None and value.numel() <= SMALL and not value.is_mkldnn:
                constant.which = f" = {value.tolist()}"
        self._kernels: dict[str, tuple[str, str, list[str]]] = {}  # text, language and parameters
        self._others: dict[str, str] = {}  # how the module makes each of its other objects
        self._made: list[tuple[Launch, ast.Call, list[_Tensor], list[_Tensor], dict[str, _Tensor]]] = []
        tree = ast.parse(source)
        for statement in tree.body:
            if isinstance(statement, ast.Assign) and ast.unparse(statement.value).startswith("async_compile."):
                self._define(ast.unparse(statement.targets[0]), statement.value)
            elif isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Call) and statement.value.args:
                self._others[ast.unparse(statement.targets[0])] = ast.unparse(statement.value)
        functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
        for function in sorted(functions, key=lambda function: function.lineno):
            if _WRAPPERS.fullmatch(function.name):
                self._follow(function.body)
        # The shape of a library's result, or of an input, is told only after its first use.
        for launch, call, reads, writes, named in self._made:
            launch.shapes = signature(map(str, reads), map(str, writes))
            launch.detail = "; ".join(f"{operand}{operand.layout}{operand.which}" for operand in [*reads, *writes])
            if launch.kind == "output":
                launch.shapes = None
            elif launch.kind == "input":
                launch.shapes = str(writes[0])
            elif launch.kind == "library" and ast.unparse(call.func).startswith(_LIBRARIES):
                launch.text = "\n  ".join([ast.unparse(call.func), *_arguments(call, named, True), f"-> {writes[0]}"])
            elif spelled := list(_arguments(call, named, False)):
                launch.text = f"launch({'; '.join(spelled)})\n{launch.text}"

    def _define(self, name: str, value: Any) -> None:
        texts = [
            argument.value
            for argument in value.args
            if isinstance(argument, ast.Constant) and isinstance(argument.value, str)
        ]
        if not texts:
            return
        text = texts[-1].replace(name, _short(name))
        is_triton = value.func.attr == "triton"
        heading = re.search(r"^def \w+\((.*)\):" if is_triton else r'extern "C"[^(]*\(([^)]*)\)', text, re.MULTILINE)
        text = re.sub(r"'backend_hash': '\w*', |index=\d+, (?=multi_processor)", "", text)
        text = re.sub(r'#include "/[^"]*\.h"', '#include "prefix.h"', text)
        self._kernels[name] = text, "python" if is_triton else "c", heading[1].split(",") if heading else []

    def _follow(self, statements: list[Any]) -> None:
        for statement in statements:
            value = getattr(statement, "value", None)
            target = statement.targets[0] if isinstance(statement, ast.Assign) else None
            if isinstance(target, ast.Tuple) and isinstance(value, ast.Name):
                for index, name in enumerate(map(ast.unparse, target.elts)):
                    self._input(index, name)
            elif isinstance(statement, ast.Return):
                returned = list(filter(None, map(self._tensor, getattr(value, "elts", []))))
                self._made.append(
                    (self.flow.returning(result.storage for result in returned)[-1], _NO_CALL, returned, [], {})
                )
            elif isinstance(value, ast.Call):
                self._call(value, ast.unparse(target) if target else None, statement.lineno)
            elif isinstance(target, ast.Name) and (viewed := self._tensor(value)):
                self._tensors[target.id] = viewed
            for block in ("body", "orelse"):
                self._follow(getattr(statement, block, []))

    def _input(self, index: int, name: str) -> None:
        if name not in self._tensors:
            self._tensors[name], launch = _Tensor(name), Launch(f"input {index}", kind="input")
            self.flow.add(launch, [], [name])
            self._made.append((launch, _NO_CALL, [], [self._tensors[name]], {}))

    def _tensor(self, node: Any) -> _Tensor | None:
        if isinstance(node, ast.Name):
            return self._tensors.get(node.id)
        if isinstance(node, ast.Subscript) and (whole := self._tensor(node.value)):
            return _Tensor(whole.storage, which=f"{whole.which} result {ast.unparse(node.slice)}")
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "reinterpret_tensor":
            whole = self._tensor(node.args[0]) or _Tensor("")
            layout = f" strides {ast.unparse(node.args[2])} from {ast.unparse(node.args[3])}"
            return _Tensor(whole.storage, whole.dtype, _dims(node.args[1]), layout, whole.which)
        return None

    def _call(self, call: ast.Call, target: str | None, line: int) -> None:
        function = ast.unparse(call.func).removesuffix(".run")
        named = {ast.dump(node): operand for node in ast.walk(call) if (operand := self._tensor(node))}
        given = [named.get(ast.dump(node)) for node in call.args]
        if function.startswith("empty_strided") and target:
            dtype = ast.unparse(call.args[-1]).removeprefix("torch.")
            self._tensors[target] = _Tensor(target, dtype, _dims(call.args[0]), f" strides {ast.unparse(call.args[1])}")
        elif function == "assert_size_stride" and given[0]:
            given[0].shape, given[0].layout = _dims(call.args[1]), f" strides {ast.unparse(call.args[2])}"
        elif function in self._kernels:
            text, language, parameters = self._kernels[function]
            bound = [
                (node, operand, own)
                for node, operand, own in zip(call.args, given, parameters, strict=False)
                if operand
            ]
            outs = {ast.unparse(node): operand for node, operand, own in bound if _is_written(own)}
            reads = [operand for _, operand, own in bound if "in_out_ptr" in own or not _is_written(own)]
            launch = Launch(_short(function), text, language=language)
            self._add(launch, call, line, reads, outs, named)
        elif function.startswith(_LIBRARIES):
            out = next((keyword.value for keyword in call.keywords if keyword.arg == "out"), None)
            written = self._tensor(out)
            reads = [operand for node in call.args for operand in _tensors_in(node, named)]
            if target:
                self._tensors[target] = written = _Tensor(
                    target, next((operand.dtype for operand in reads if operand.dtype), "")
                )
            name = function.removeprefix("torch.ops.").removeprefix("extern_kernels.").removesuffix(".default")
            results = {target or ast.unparse(out or call.func): written or next(iter(reads), _Tensor(""))}
            self._add(Launch(name, kind="library"), call, line, reads, results, named)
        elif function.partition(".")[0] in self._others or (named and not target and not _HARMLESS.search(function)):
            made = self._others.get(function.partition(".")[0], "")
            owner = self._tensors.get(function.partition(".")[0])
            name = _short(function.partition(".")[2] if owner else function)
            launch = Launch(name, f"{name}\n{made}", "library" if owner else UNKNOWN)
            self._add(launch, call, line, list(named.values()), {owner.storage: owner} if owner else {}, named)
        elif target and (viewed := self._tensor(call) or next(filter(None, given), None)):
            self._tensors[target] = viewed

    def _add(
        self,
        launch: Launch,
        call: ast.Call,
        line: int,
        reads: list[_Tensor],
        writes: dict[str, _Tensor],
        named: dict[str, _Tensor],
    ) -> None:
        launch.key, launch.layer = (self._file, line), next(filter(None, map(self._layers.get, writes)), None)
        self.flow.add(launch, [operand.storage for operand in reads], [operand.storage for operand in writes.values()])
        self._made.append((launch, call, reads, list(writes.values()), named))


def _is_written(parameter: str) -> bool:
    return "out_ptr" in parameter or ("*" in parameter and "const" not in parameter)


def _tensors_in(node: Any, named: dict[str, _Tensor]) -> list[_Tensor]:
    if operand := named.get(ast.dump(node)):
        return [operand]
    return [operand for part in getattr(node, "elts", []) for operand in _tensors_in(part, named)]


def _arguments(call: ast.Call, named: dict[str, _Tensor], with_tensors: bool) -> Iterator[str]:
    """Without the names of tensors, which are numbered across the model."""

    def spell(node: Any) -> str:
        if operand := named.get(ast.dump(node)):
            return f"{operand}{operand.layout}"
        return f"[{', '.join(map(spell, node.elts))}]" if isinstance(node, ast.List) else ast.unparse(node)

    yield from (spell(node) for node in call.args if with_tensors or ast.dump(node) not in named)
    yield from (
        f"{keyword.arg}={spell(keyword.value)}" for keyword in call.keywords if keyword.arg not in ("stream", "out")
    )


def _dims(node: Any) -> list[str]:
    return [ast.unparse(dim) for dim in getattr(node, "elts", [])]


def _short(name: str) -> str:
    return re.sub(r"_\d+$", "", name)


def layers_of(graph: Any) -> dict[str, str]:
    """For each buffer of a graph that has been scheduled, the module that it came from."""
    layers = {}
    for name, buffer in graph.name_to_buffer.items():
        # Its other origins are those of the views that it reads, which may be from another layer.
        own = getattr(buffer, "fx_node", None) or getattr(buffer, "origin_node", None)
        origins = [own] if own else getattr(buffer, "origins", ())
        stacks = [node.meta.get("nn_module_stack") for node in origins]
        if stacks and (stack := stacks[0]) and all(other == stack for other in stacks):
            path = re.sub(r"^L\['\w+'\]\.?|\._modules", "", list(stack.values())[-1][0])
            layers[name] = re.sub(r"\['?(\w+)'?\]", r".\1", path).strip(".")
    return layers


def files_run(call: Callable[[], None], files: set[str]) -> list[str]:
    """One entry for each time that `call` enters the wrapper in one of these files."""
    wrappers: list[str] = []

    def on_call(frame: FrameType, *_: object) -> None:
        if frame.f_code.co_name == "call" and frame.f_code.co_filename in files:
            wrappers.append(frame.f_code.co_filename)

    with _tracing(on_call):
        call()
    return wrappers


@contextlib.contextmanager
def timing(files: set[str], begin: Callable[[object], Callable[[], None]]) -> Iterator[None]:
    """Makes a span of each line that runs in these files. So the very code that is timed is profiled."""

    def on_call(frame: FrameType, *_: object) -> Any:
        if (file := frame.f_code.co_filename) not in files:
            return None
        end: Callable[[], None] | None = None

        def on_line(frame: FrameType, event: str, _: object) -> Any:
            nonlocal end
            if end:
                end()
            end = begin((file, frame.f_lineno)) if event == "line" else None
            return on_line

        return on_line

    with _tracing(on_call):
        yield


@contextlib.contextmanager
def _tracing(on_call: Any) -> Iterator[None]:
    before = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(before)


def autotunes(config: Any, uses_triton: bool = False) -> bool:
    """With Triton, it times block sizes and the padding of products by default."""
    names = ("max_autotune", "max_autotune_gemm", "max_autotune_pointwise", "coordinate_descent_tuning")
    by_default = uses_triton and (config.triton.autotune_pointwise or config.shape_padding)
    return bool(by_default or any(getattr(config, name) for name in names))


def hook_script(graph: Any, keep: Keep, folder: Path) -> None:
    def on_code(source: str) -> None:
        keep(lambda: launches(source), lambda: autotunes(graph.config, "async_compile.triton(" in source))

    graph.GraphLowering.save_output_code = staticmethod(on_code)
