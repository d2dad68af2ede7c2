"""Turns a Python function that builds a model into a `FILE.py:FUNCTION` that another process can call."""

import contextlib
import functools
import hashlib
import inspect
import itertools
import os
import pickle
import pickletools
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jitlap.errors import InputError
from jitlap.record.case import Value
from jitlap.store.files import write_whole
from jitlap.store.run_folder import prepare_project_folder, project_folder, shown
from jitlap.suite.workloads import FRAMEWORKS
from jitlap.worker.sources import is_local

_SHORT = r"[\w.-]{1,10}"
_LONGEST_SUFFIX = 60
_FILE = '''\
"""jitlap wrote this for a function that has no file to import it from. Its code has the digest {digest}."""

import pickle
import sys
from pathlib import Path

{imports}
sys.path += {folders!r}
_function = pickle.loads((Path(__file__).parent / "pickles" / {pickled!r}).read_bytes())


def {name}({parameters}):
    return _function({arguments})
'''


def workload_names(given: Any, holds: contextlib.ExitStack) -> list[Any]:
    """A file that is written for a function stays locked as long as `holds`, since the next call may write it anew."""
    is_one = isinstance(given, str | os.PathLike) or callable(given) or not isinstance(given, Iterable)
    names, taken = [], set[str]()
    for workload in [given] if is_one else given:
        if callable(workload):
            workload = _in_its_file(workload) or _pickled(workload, taken, holds)
        elif not isinstance(workload, str | os.PathLike):
            forms = "a name, a path, or a function that returns (model, inputs)"
            raise InputError(f"workloads cannot have {workload!r:.80}. Give {forms}")
        names.append(os.fspath(workload))
    return names


def _in_its_file(function: Any) -> str | None:
    """A script is never imported, since that would run it again."""
    module, name = sys.modules.get(getattr(function, "__module__", "")), getattr(function, "__name__", "")
    file = getattr(module, "__file__", None) or ""
    if module is sys.modules["__main__"] or not file.endswith(".py") or getattr(module, name, None) is not function:
        return None
    return f"{shown(Path(file))}:{name}"


def _pickled(function: Any, taken: set[str], holds: contextlib.ExitStack) -> str:
    from filelock import FileLock  # which is slow to import

    if hasattr(function, "state_dict"):
        raise InputError("workloads has a model without its inputs. Give a function, as in lambda: (model, (x,))")
    inner = getattr(function, "func", function)
    name = own if (own := getattr(inner, "__name__", "")).isidentifier() else "model"
    module = sys.modules.get(inner.__module__)
    data, origin = _dumps(function, module), Path(getattr(module, "__file__", None) or "notebook").stem
    stem = first = re.sub(r"[^\w.-]", "", f"{origin}.{name}{_bound(function, inner)}")
    numbers = itertools.count(2)
    while stem in taken:
        stem = f"{first}.{next(numbers)}"
    taken.add(stem)
    prepare_project_folder()
    (folder := project_folder() / "functions" / "pickles").mkdir(parents=True, exist_ok=True)
    holds.enter_context(FileLock(folder / f"{stem}.lock"))
    (folder / f"{stem}.pkl").write_bytes(data)
    write_whole(file := folder.parent / f"{stem}.py", _source(function, inner, name, f"{stem}.pkl", data))
    return f"{shown(file)}:{name}"


def _bound(function: Any, inner: Any) -> str:
    """The plain values in a partial or a closure, which make it another model, with series of its own."""
    values: dict[str, Any] = {}
    with contextlib.suppress(TypeError, ValueError):  # a call that cannot work fails its case later
        if inspect.isfunction(inner):
            values |= inspect.getclosurevars(inner).nonlocals
        if isinstance(function, functools.partial):
            values |= inspect.signature(inner).bind_partial(*function.args, **function.keywords).arguments
    parts = []
    for key, value in values.items():
        for own in value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else [value]:
            if _is_literal(own):  # a longer text may be a secret
                parts.append(f"-{key}_{own if re.fullmatch(_SHORT, str(own)) else _digest(own)}")
    return text if len(text := "".join(parts)) <= _LONGEST_SUFFIX else f"-{_digest(text)}"


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def _dumps(function: Any, module: Any) -> bytes:
    """With the classes and functions of its own module, which another process may be unable to import."""
    import cloudpickle

    with contextlib.ExitStack() as stack:
        if module and is_local(getattr(module, "__file__", None) or "", in_child=False):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            data: bytes = cloudpickle.dumps(function)
        except (pickle.PicklingError, TypeError, RuntimeError, ValueError) as error:
            raise InputError(
                f"workloads: {function!r:.80} uses something that cannot go to another process ({error}). "
                "Make that inside the function"
            ) from None
    return data


def _source(function: Any, inner: Any, name: str, pickled: str, data: bytes) -> str:
    """The plan reads a workload's params and its framework from the text, so the text has both."""
    parameters, arguments = [], []
    for own in inspect.signature(function).parameters.values():
        if own.kind == own.VAR_KEYWORD:
            parameters.append("**params")
            arguments.append("**params")
        elif own.kind != own.VAR_POSITIONAL and (own.default is own.empty or _is_literal(own.default)):
            parameters.append(own.name if own.default is own.empty else f"{own.name}={own.default!r}")
            arguments.append(f"{own.name}={own.name}")
    packages = {text.partition(".")[0] for _, text, _ in pickletools.genops(data) if isinstance(text, str)}
    folders = [folder for folder in map(os.path.abspath, sys.path) if is_local(folder, in_child=False)]
    code = getattr(inner, "__code__", None)
    plain = code and (code.co_code, code.co_names, [own for own in code.co_consts if _is_literal(own)])
    return _FILE.format(
        digest=_digest(plain),
        imports="".join(f"import {package}\n" for package in sorted(packages & FRAMEWORKS.keys())),
        folders=list(filter(os.path.isdir, folders)),
        pickled=pickled,
        name=name,
        parameters=", ".join(["*", *parameters] if any(own != "**params" for own in parameters) else parameters),
        arguments=", ".join(arguments),
    )


def _is_literal(value: object) -> bool:
    return value is None or (type(value) in Value.__args__ and repr(value) not in ("inf", "-inf", "nan"))
