"""Reads what a Python file defines without running it, since running it would import an ML framework."""

import ast
import contextlib
import functools
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from jitlap.record.case import Value


@dataclass(frozen=True)
class Signature:
    """With `takes_any`, the function has `**params` or cannot be read from source, so any param may be right."""

    summary: str = ""
    argument: str | None = None  # a positional-only parameter, given as `NAME:ARGUMENT`
    defaults: dict[str, Value | None] = field(default_factory=dict)  # every param; none if not a plain constant
    required: tuple[str, ...] = ()
    takes_any: bool = True
    choices: dict[str, list[Value]] = field(default_factory=dict)  # of the params that are annotated with Literal


def parse(path: Path) -> ast.Module:
    status = path.stat()
    return _parse(path, status.st_ctime_ns, status.st_size)


@functools.lru_cache(maxsize=64)
def _parse(path: Path, *_version: int) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(path.read_bytes(), str(path))


def functions(module: ast.Module) -> list[str]:
    return [node.name for node in module.body if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")]


def may_define(module: ast.Module, name: str) -> bool:
    """Whether anything in the file could bind that name."""
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name in (name, "__getattr__"):
            return True
        if isinstance(node, ast.alias) and (node.asname or node.name) in (name, "*"):
            return True
        if isinstance(node, ast.Name) and node.id in (name if isinstance(node.ctx, ast.Store) else None, "globals"):
            return True
    return False


@functools.lru_cache(maxsize=64)
def imports(module: ast.Module, name: str) -> tuple[set[str], set[str]]:
    """The packages that a function uses, itself or through the file's other definitions. Then all of the file's."""

    def imported(node: ast.AST) -> dict[str, str]:
        return {
            (alias.asname or alias.name).partition(".")[0]: (getattr(own, "module", "") or alias.name).partition(".")[0]
            for own in ast.walk(node)
            if isinstance(own, ast.Import | ast.ImportFrom)
            for alias in own.names
        }

    definitions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    packages = imported(ast.Module([node for node in module.body if node not in definitions.values()], []))
    used, waiting = set[str](), [name]
    while waiting:
        if node := definitions.pop(waiting.pop(), None):
            names = {own.id for own in ast.walk(node) if isinstance(own, ast.Name)}
            used |= {
                *(local := imported(node)).values(),
                *(packages[key] for key in (names - local.keys()) & packages.keys()),
            }
            waiting += names
    return used, set(imported(module).values())


def signature(module: ast.Module, name: str) -> Signature:
    nodes = [node for node in module.body if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name]
    if not nodes:
        return Signature()
    node = nodes[-1]
    summary = (ast.get_docstring(node) or "").partition("\n")[0]
    if isinstance(node, ast.ClassDef) or node.decorator_list:
        return Signature(summary)
    arguments = node.args
    positional = [*arguments.posonlyargs, *arguments.args]
    values = [*[None] * (len(positional) - len(arguments.defaults)), *arguments.defaults, *arguments.kw_defaults]
    params = list(zip([*positional, *arguments.kwonlyargs], values, strict=True))[len(arguments.posonlyargs) :]
    return Signature(
        summary,
        arguments.posonlyargs[0].arg if arguments.posonlyargs else None,
        {param.arg: _constant(value) for param, value in params},
        tuple(param.arg for param, value in params if value is None),
        takes_any=arguments.kwarg is not None,
        choices={param.arg: choices for param, _ in params if (choices := _choices(param.annotation))},
    )


def class_literals(path: Path, name: str) -> dict[str, object]:
    """The attributes that a class sets to literals above its methods. Every command asks, so only that is parsed."""
    source = path.read_text("utf-8", "replace")
    head = re.search(rf"(?ms)^class {re.escape(name)}\b.*?(?=^\s+(?:def |async def |@)|^[^\s#)]|\Z)", source)
    literals = {}
    for statement in ast.walk(ast.parse(head[0])) if head else ():
        match statement:
            case ast.Assign([ast.Name(key)], value) | ast.AnnAssign(ast.Name(key), _, ast.expr() as value):
                with contextlib.suppress(ValueError, TypeError):
                    literals[key] = ast.literal_eval(value)
    return literals


def _choices(node: ast.expr | None) -> list[Value]:
    if not (isinstance(node, ast.Subscript) and ast.unparse(node.value) in ("Literal", "typing.Literal")):
        return []
    values = [_constant(element) for element in getattr(node.slice, "elts", [node.slice])]
    return [] if None in values else [value for value in values if value is not None]


def _constant(node: ast.expr | None) -> Value | None:
    with contextlib.suppress(ValueError, TypeError):
        if node is not None and isinstance(value := ast.literal_eval(node), Value):
            return value
    return None
