"""The errors that a user can mend."""

import math
from typing import Any


class JitlapError(Exception):
    """The base of the errors that jitlap's functions raise. A case that fails raises none: it is a result."""


class InputError(JitlapError):
    """Bad input, found before anything ran. Each of `problems` gives the place, the cause and the next step."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class HistoryError(JitlapError):
    """The history's database could not be reached or used. Nothing in it was changed."""


class ArtifactError(JitlapError):
    """The artifact store could not be reached or used, or a file in it is damaged."""


class PublishError(JitlapError):
    """GitHub could not be reached, or refused what was posted."""


class ClusterError(JitlapError):
    """The scheduler could not be reached, or was lost. What was finished is kept."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a job. `run` is its record, with what was finished."""

    def __init__(self, run: Any) -> None:
        super().__init__()
        self.run = run


def check_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"--{name.replace('_', '-')} is {value}, but it takes a number above zero")
