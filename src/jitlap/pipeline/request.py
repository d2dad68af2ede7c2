"""The arguments that every job takes."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

from jitlap.pipeline.choice import Names, SuitePath, Workloads, choice
from jitlap.pipeline.lab import Lab, Tls
from jitlap.record.progress import Progress
from jitlap.store import storage
from jitlap.store.storage import Db
from jitlap.suite.flags import Given
from jitlap.suite.plan import Choice
from jitlap.suite.sides import Side


class JobOptions(TypedDict, total=False):
    """The keyword arguments that `run`, `ab`, `replay`, `profile`, `reduce` and `bisect` share.

    `workloads`, `backends` and `settings` choose cases as `-w`, `-b` and `--set` do, and a list in `settings` is a
    matrix axis. A workload may also be a path, or a function that returns a model and its inputs.
    `keywords` keep the cases that have one of them in their name. `size` is one of the suite's `sizes`, by default its
    first. Workers may take `max_memory` bytes, and see the variables in `pass_env`.
    `slots`, `part`, `cluster` and `tls` are as on the command line. A bisection takes none of these four.
    `resume` goes on with the latest unfinished job of its kind, or the one with that id, with the options that it had.
    The record is written to `runs/ID/` in `folder`, by default `.jitlap`, and to the history `db`. Its files go to the
    store `artifacts`, if there is one. If that fails, its `history_error` or `artifacts_error` says why.
    `progress` is called at each step.
    """

    workloads: Workloads
    backends: Names
    settings: Given | None
    keywords: Names
    size: str | None
    max_memory: int | None
    pass_env: Names
    slots: str | int | None
    part: str | None
    cluster: str | None
    tls: Tls
    resume: bool | str
    db: Db
    artifacts: Db
    folder: Db
    progress: Progress | None


@dataclass(frozen=True)
class JobRequest:
    suite: SuitePath
    sides: tuple[Side | None, Side | None] = (None, None)
    workloads: Workloads = ()
    backends: Names = ()
    settings: Given | None = None
    keywords: Names = ()
    size: str | None = None
    max_memory: int | None = None
    pass_env: Names = ()
    slots: str | int | None = None
    part: str | None = None
    cluster: str | None = None
    tls: Tls = None
    resume: bool | str = False
    db: Db = None
    artifacts: Db = None
    folder: Db = None  # `api.calls` applies it, since a function's file goes there before the job starts
    progress: Progress | None = None

    @property
    def chooses_cases(self) -> bool:
        given = (self.workloads, self.backends, self.settings, self.keywords, self.size, *self.sides)
        return self.suite is not None or any(given)

    def choice(self, takes_pack: bool = False) -> Choice:
        given = (self.suite, self.workloads, self.backends, self.settings, self.keywords, self.pass_env, self.size)
        return choice(*given, takes_pack)

    @cached_property
    def lab(self) -> Lab:
        return Lab.of(self.slots, self.cluster, self.tls)

    @cached_property
    def places(self) -> storage.Places:
        return storage.places(self.db, self.artifacts)
