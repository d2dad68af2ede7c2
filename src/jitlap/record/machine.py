"""The machine that measured a run, and the source that it measured."""

from jitlap.record.base import Record


class Gpu(Record):
    vendor: str
    name: str
    architecture: str | None = None
    compute_units: int | None = None
    memory: int | None = None
    driver: str | None = None


class Machine(Record):
    host: str | None = None
    cpu: str | None = None
    architecture: str | None = None
    cores: int | None = None
    logical_cores: int | None = None
    usable_cores: int | None = None
    governor: str | None = None
    memory: int | None = None
    os: str | None = None
    gpus: list[Gpu] = []
    load_average: float | None = None


class Source(Record):
    commit: str | None = None
    branch: str | None = None
    dirty: bool = False
    pull_request: int | None = None
    merge: str | None = None
    merge_base: str | None = None
