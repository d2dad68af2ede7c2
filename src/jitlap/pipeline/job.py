"""What the jobs that measure have in common."""

import contextlib
import functools
import math
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from jitlap import __version__
from jitlap.bundle.cache import Cache
from jitlap.children import environment
from jitlap.errors import ClusterError, InputError
from jitlap.host import claims
from jitlap.host.machine import machine
from jitlap.measure.model.worker import REFUSED
from jitlap.record.kinds import Stored
from jitlap.record.progress import Progress, ProgressUpdate
from jitlap.record.result import Result
from jitlap.record.run import Part
from jitlap.store import storage
from jitlap.store.run_folder import RunFolder
from jitlap.vcs.source import source

Teller = Callable[..., None]
"""Takes the fields of a `ProgressUpdate` that follow its place."""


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
    claims.prepare()
    return found


def flags(**values: object) -> list[str]:
    return [word for name, value in values.items() if value is not None for word in (f"--{name}", str(value))]


def header(
    folder: RunFolder,
    suite: str | None,
    pass_env: Sequence[str],
    part: Part | None = None,
    more_notes: Sequence[str] = (),
) -> dict[str, Any]:
    notes = list(more_notes)
    if part:
        empty = ", which has no case" * part.is_empty
        notes.append(f"this is part {part.number}/{len(part.shares)}{empty}. `jitlap merge` joins the parts")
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
        "part": part,
    }


def teller(progress: Progress | None, case: str, index: int, total: int) -> Teller:
    step = functools.partial(ProgressUpdate, case, index + 1, total)
    return lambda *doing, **outcome: progress(step(*doing, **outcome)) if progress else None


@contextlib.contextmanager
def recording(folder: RunFolder, record: Stored, place: storage.Places) -> Iterator[None]:
    """Saves and stores the record at the end. At Ctrl-C, it saves what was finished."""
    try:
        yield
    except KeyboardInterrupt:
        folder.save(record)
        raise Interrupted(record) from None
    except (ClusterError, OSError):
        with contextlib.suppress(OSError):
            folder.save(record)
        raise
    finish(folder, record, place)


def finish(folder: RunFolder, record: Stored, place: storage.Places) -> None:
    record.finished = datetime.now(UTC)
    folder.save(record)
    storage.keep(place, folder, record)


def refuse_if_idle(cases: Sequence[Mapping[str, Result]], folder: RunFolder) -> None:
    """A `git` side that has no effect on any case is bad input, though only a worker can find that out."""
    refusals = [[str(one.reason) for one in sides.values() if one.phase == REFUSED] for sides in cases]
    if refusals and all(refusals):
        shutil.rmtree(folder.path, ignore_errors=True)
        raise InputError(*dict.fromkeys(reasons[0] for reasons in refusals))
