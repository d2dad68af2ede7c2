"""The alerts that someone has accepted."""

from collections.abc import Iterable

import sqlalchemy as sa

from jitlap.record.changes import Acceptance
from jitlap.store.history import schema
from jitlap.store.history.schema import digest

_table = schema.acceptances


def read(connection: sa.Connection) -> list[Acceptance]:
    return list(map(Acceptance.model_validate_json, connection.scalars(sa.select(_table.c.data).order_by(_table.c.id))))


def write(connection: sa.Connection, added: Iterable[Acceptance], removed: Iterable[str]) -> None:
    """`removed` are ids. The connection holds the writers' lock."""
    rows = {digest(acceptance.id): acceptance.model_dump_json() for acceptance in added}
    if keys := [{"key": key} for key in (*rows, *map(digest, removed))]:
        connection.execute(_table.delete().where(_table.c.digest == sa.bindparam("key")), keys)
    last = connection.scalar(sa.select(sa.func.max(_table.c.id))) or 0
    if new := [{"id": id_, "digest": key, "data": rows[key]} for id_, key in enumerate(rows, last + 1)]:
        connection.execute(_table.insert(), new)
