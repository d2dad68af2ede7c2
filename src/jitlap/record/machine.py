"""The machine that measured a run, and the source that it measured."""

from typing import Any

from pydantic import SerializerFunctionWrapHandler, model_serializer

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

    @model_serializer(mode="wrap")
    def _only_in_a_pull_request(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        optional = ("pull_request", "merge", "merge_base")
        return {name: value for name, value in serialise(self).items() if value is not None or name not in optional}
