"""The arguments that choose cases, as every job takes them."""

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

from jitlap.errors import InputError
from jitlap.host.limits import usable_cores
from jitlap.suite import plan
from jitlap.suite.flags import Given
from jitlap.suite.workloads import names_a_workload

SuitePath = str | os.PathLike[str] | None
Names = str | Sequence[str]
Workloads = str | os.PathLike[str] | Callable[..., Any] | Sequence[Any]
"""As a caller gives them. `api.calls` turns each into its name."""


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def choice(
    suite: SuitePath,
    workloads: Workloads,
    backends: Names,
    settings: Given | None,
    keywords: Names,
    pass_env: Names = (),
    size: str | None = None,
    takes_pack: bool = False,
) -> plan.Choice:
    path = None if suite is None else Path(suite)
    if path and not takes_pack and path.name.lower().endswith(".tar.zst"):
        raise InputError(f"{path}: is a pack, which only `jitlap run` takes. Give the suite that it was made from")
    if path and names_a_workload(path):
        raise InputError(f"{suite}: is a workload, not a suite file. Give it as: -w {shlex.quote(os.fspath(path))}")
    names = listed(cast(Names, workloads))
    return plan.Choice(path, names, listed(backends), settings or {}, listed(keywords), listed(pass_env), size)


def choose(
    suite: SuitePath,
    workloads: Workloads,
    backends: Names,
    settings: Given | None,
    keywords: Names,
    pass_env: Names = (),
    size: str | None = None,
) -> plan.Plan:
    return plan.make(choice(suite, workloads, backends, settings, keywords, pass_env, size), usable_cores())
