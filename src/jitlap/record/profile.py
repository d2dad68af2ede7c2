"""The time of one op. docs/records.md describes each field."""

from jitlap.record.base import Record


class Op(Record):
    """`calls` and `seconds` are of one call of the model."""

    name: str
    calls: int | float
    seconds: float
    share: float = 0
    shapes: str | None = None
    layer: str | None = None
    stage: str | None = None
