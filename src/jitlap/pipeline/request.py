"""The arguments that every job takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

from jitlap.pipeline.choice import Names, SuitePath, choice
from jitlap.pipeline.lab import Lab, Tls
from jitlap.record.progress import Progress
from jitlap.store import storage
from jitlap.store.storage import Db
from jitlap.suite.flags import Given
from jitlap.suite.plan import Choice
from jitlap.suite.sides import Side


@dataclass(frozen=True)
class Request:
    suite: SuitePath = None
    workloads: Names = ()
    backends: Names = ()
    settings: Given | None = None
    keywords: Names = ()
    size: str | None = None
    base: Side | None = None
    head: Side | None = None
    pass_env: Names = ()
    max_memory: int | None = None
    slots: str | int | None = None
    part: str | None = None
    cluster: str | None = None
    tls: Tls = None
    resume: bool | str = False
    db: Db = None
    artifacts: Db = None
    progress: Progress | None = field(default=None, repr=False)

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """Picks its own from those of a job's function."""
        return cls(**{own.name: arguments[own.name] for own in fields(cls) if own.name in arguments})

    @property
    def chooses_cases(self) -> bool:
        given = (self.workloads, self.backends, self.settings, self.keywords, self.size, self.base, self.head)
        return self.suite is not None or any(given)

    @property
    def choice(self) -> Choice:
        return self.choose(takes_pack=False)

    def choose(self, takes_pack: bool) -> Choice:
        given = (self.suite, self.workloads, self.backends, self.settings, self.keywords, self.pass_env, self.size)
        return choice(*given, takes_pack)

    @cached_property
    def lab(self) -> Lab:
        return Lab.of(self.slots, self.cluster, self.tls)

    @cached_property
    def places(self) -> storage.Places:
        return storage.places(self.db, self.artifacts)
