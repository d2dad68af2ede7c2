"""Checks the arguments of a public function that Python code calls, and words its errors for that caller."""

import contextlib
import functools
import inspect
import io
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from jitlap.api import functions
from jitlap.errors import InputError
from jitlap.record.units import parse_age, parse_bytes, parse_quota, parse_seconds, parse_share
from jitlap.store.run_folder import using_project_folder
from jitlap.worker.errors import suggest

_QUANTITIES: dict[str, Callable[[str], float]] = {
    "budget": parse_seconds,
    "margin": parse_share,
    "max_memory": parse_bytes,
    "max_size": parse_quota,
    "older_than": parse_age,
}
_SETTINGS = ("settings", "base", "head")
_PARAMETERS = {"-w": "workloads", "-b": "backends", "-k": "keywords", "--set": "settings"}
_PARAMETERS |= {"--metric": "metrics", "--run": "runs", "--unit": "units", "--command": 'settings={"command": ...}'}
_LEFT_ALONE = r"`[^`]*`|(?<!\w)'[^']*'|: jitlap .*"  # commands, and the user's own text
_VALUE = r"'[^']*'|(?!-)\S*[^\s.,:]"
_FLAG = re.compile(rf"{_LEFT_ALONE}|(?<![\w-])(?P<flag>--?[a-z][a-z-]*)(?P<after> (?P<value>{_VALUE}))?")


@functools.cache
def checked(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        hints, is_job = _parameters(function)
        try:
            for name in options.keys() - hints.keys():
                raise InputError(f"{function.__name__}() has no argument {name!r}. {suggest(name, list(hints))}")
            try:
                bound = inspect.signature(function).bind(*arguments, **options).arguments
            except TypeError as error:
                raise InputError(f"{function.__name__}(): {error}. Give its options by name") from None
            given = bound.pop("options", {}) | bound
            with contextlib.ExitStack() as holds:
                if is_job:
                    holds.enter_context(using_project_folder(_plain("folder", given.get("folder"), hints["folder"])))
                if "workloads" in given:
                    given["workloads"] = functions.workload_names(given["workloads"], holds)
                if callable(given.get("suite")):
                    raise InputError(f"suite takes a suite file. Give a model as {function.__name__}(workloads=...)")
                return function(**{name: _plain(name, value, hints[name]) for name, value in given.items()})
        except InputError as error:
            raise InputError(*(_in_python(problem, hints) for problem in error.problems)) from None

    call.__module__ = "jitlap"  # where pickle must find it
    return call


@functools.cache
def _parameters(function: Callable[..., Any]) -> tuple[dict[str, Any], bool]:
    """Each one's type, and whether they include the options that the jobs share."""
    hints = get_type_hints(function)
    del hints["return"]
    shared = hints.pop("options", None)
    return hints | (get_type_hints(get_args(shared)[0]) if shared else {}), shared is not None


def _plain(name: str, value: Any, hint: Any) -> Any:
    """The value as the function takes it."""
    if name in _QUANTITIES and isinstance(value, str):
        try:
            return _QUANTITIES[name](value)
        except ValueError as error:
            raise InputError(f"{name}: {error}") from None
    if value is None or isinstance(value, io.IOBase) or hasattr(value, "write"):
        return value
    sample = value
    if isinstance(value, Mapping) and name in _SETTINGS:  # the plan checks their values one by one
        value, sample = {key: _setting(own) for key, own in value.items()}, dict.fromkeys(value, "")
    elif isinstance(value, Iterable) and not isinstance(value, str | bytes | tuple | Mapping | BaseModel):
        value = sample = list(value)
    try:
        valid = TypeAdapter(hint | None, config=ConfigDict(arbitrary_types_allowed=True)).validate_python(sample)
    except ValidationError as error:
        kinds = (re.sub(r"^Input should be (an? )?(valid |instance of )?", "", own["msg"]) for own in error.errors())
        kinds = ("path" if "PathLike" in kind else kind for kind in kinds)
        wanted = " or ".join(dict.fromkeys(kind.partition(",")[0] for kind in kinds))
        raise InputError(f"{name} cannot be {value!r:.80}. It takes: {wanted}") from None
    return valid if isinstance(valid, int | float) else value


def _setting(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_setting, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _in_python(problem: str, hints: Mapping[str, Any]) -> str:
    """With each flag, and the value that follows it, as the argument that stands for it."""

    def argument(match: re.Match[str]) -> str:
        flag, after, value = match["flag"] or "", match["after"] or "", (match["value"] or "").strip("'")
        name = flag.removeprefix("--").replace("-", "_")
        name = name if name in hints else _PARAMETERS.get(flag, "")
        if not (hint := hints.get(name.partition("=")[0])):
            return match[0]
        if hint is bool:
            return f"{name}=True{after}"
        if "Mapping" in str(hint):
            key, equals, own = value.rpartition("=")
            if equals or (name == "units" and value):
                return f'{name}={{"{key}": "{own}"}}'
        is_value = f"'{value}'" in str(hint) or (match.end() == len(problem) and not flag.startswith("--"))
        return f'{name}="{value}"' if value and is_value else name + after

    return _FLAG.sub(argument, problem)
