"""What the jobs that measure have in common."""

import functools
import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from jitlap import __version__
from jitlap.bundle.cache import Cache
from jitlap.record.progress import Progress, Step
from jitlap.runner import environment
from jitlap.runner.folder import RunFolder, Stored
from jitlap.runner.machine import machine, source
from jitlap.text.errors import InputError

Teller = Callable[..., None]
"""Takes the fields of a `Step` that follow its place."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a job. `run` holds what was finished."""

    def __init__(self, run: Stored) -> None:
        super().__init__()
        self.run = run


def check_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"--{name.replace('_', '-')} is {value}, but it takes a number above zero")


def cache() -> Cache:
    found = Cache.from_environment()
    found.prepare()
    return found


def header(folder: RunFolder, suite: str | None, pass_env: Sequence[str]) -> dict[str, Any]:
    notes = []
    if names := environment.withheld(pass_env):
        notes.append(f"workers do not see {', '.join(names)} from this shell. To pass a variable, use --pass-env NAME")
    return {
        "id": folder.path.name,
        "started": datetime.now(UTC),
        "jitlap": __version__,
        "suite": suite,
        "machine": machine(),
        "source": source(),
        "notes": notes,
    }


def teller(progress: Progress | None, case: str, index: int, total: int) -> Teller:
    step = functools.partial(Step, case, index + 1, total)
    return lambda *doing, **outcome: progress(step(*doing, **outcome)) if progress else None
