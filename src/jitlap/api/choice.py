"""The arguments that choose cases, as every job takes them."""

import os
from collections.abc import Sequence
from pathlib import Path

from jitlap.runner.limits import usable_cores
from jitlap.suite import plan
from jitlap.suite.flags import Given

SuitePath = str | os.PathLike[str] | None
Names = str | Sequence[str]


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def choose(
    suite: SuitePath, workloads: Names, backends: Names, settings: Given | None, keywords: Names, pass_env: Names = ()
) -> plan.Plan:
    choice = plan.Choice(
        None if suite is None else Path(suite),
        listed(workloads),
        listed(backends),
        settings or {},
        listed(keywords),
        listed(pass_env),
    )
    return plan.make(choice, usable_cores())
