"""Opens a history: connects, brings its tables up to date, and holds what differs between the databases."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from jitlap.errors import HistoryError, InputError
from jitlap.record.secrets import scrub
from jitlap.store.history import mysql_tls, schema
from jitlap.store.history.address import DRIVERS, PORTS, Address
from jitlap.store.history.tunnel import tunnel

PATIENCE_S = 600
"""How long a writer waits for another."""

_CONNECT_S = 10
_MIGRATION_LOCK = 0x6A69746C6170  # "jitlap"
_SESSIONS = {
    "sqlite": ["PRAGMA foreign_keys = ON", "PRAGMA cache_size = -32000"],
    "postgresql": [f"SET lock_timeout = '{PATIENCE_S}s'", f"SET idle_in_transaction_session_timeout = '{PATIENCE_S}s'"],
    "mysql": [f"SET SESSION innodb_lock_wait_timeout = {PATIENCE_S}"],
}


@contextlib.contextmanager
def opened(address: Address, writes: bool) -> Iterator[sa.Connection]:
    """One transaction. Writers take turns, so each may count on what it reads, and numbers its own rows."""
    if address.dialect == "sqlite" and not writes and not Path(address.database).exists():
        raise _empty(address)
    with contextlib.ExitStack() as stack:
        local = None
        if address.gateway:
            far = address.host or "localhost", address.port or PORTS[address.dialect]
            local = stack.enter_context(tunnel(address.gateway, *far))
        stack.enter_context(_as_history_error(address))
        connection = stack.enter_context(_connect(address, local, writes))
        for statement in _SESSIONS[address.dialect]:
            connection.exec_driver_sql(statement)
        if (version := _version(connection, address)) is None and not writes:
            raise _empty(address)
        connection.commit()
        if version != schema.VERSIONS[-1]:
            _migrate(connection, address)
        if address.dialect == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
        if writes:
            _check(connection.scalar(sa.select(schema.version).with_for_update()), address)
        yield connection
        connection.commit()


def _connect(address: Address, local: int | None, writes: bool) -> sa.Connection:
    arguments: dict[str, Any]
    if address.dialect == "sqlite":
        Path(address.database).parent.mkdir(parents=True, exist_ok=True)
        # Left to begin transactions itself, the driver would keep DDL out of them.
        url, arguments = sa.URL.create("sqlite", database=address.database), {"isolation_level": None}
        path = Path(address.database)
        # Even a reader of a write-ahead log makes files beside it. With no log there, nobody is writing.
        if not (writes or os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists()):
            url = url.set(database=path.absolute().as_uri(), query={"uri": "true", "immutable": "1"})
        return sa.create_engine(url, poolclass=sa.NullPool, connect_args={**arguments, "timeout": PATIENCE_S}).connect()
    host, options = address.host, {"connect_timeout": str(_CONNECT_S), **address.options}
    arguments = {}
    if address.dialect == "mysql":
        arguments = mysql_tls.arguments({key: options.pop(key) for key in list(options) if key.startswith("ssl")})
        host, options = "127.0.0.1" if local else host, {**options, "charset": "utf8mb4"}
    else:
        options = {"client_encoding": "utf8", **options}
        if local:  # the host's own name is still the one that its certificate must have
            host, options = host or "localhost", {**options, "hostaddr": "127.0.0.1"}
    login, driver = (address.user, address.password), f"{address.dialect}+{DRIVERS[address.dialect]}"
    url = sa.URL.create(driver, *login, host, local or address.port, address.database, options)
    try:
        engine = sa.create_engine(url, poolclass=sa.NullPool, isolation_level="READ COMMITTED", connect_args=arguments)
        return engine.connect()
    except (TypeError, ValueError) as error:  # PyMySQL takes the options as arguments
        raise HistoryError(f"{address}: {scrub(str(error), address.secrets)}. Check the options in the URL") from None


def _version(connection: sa.Connection, address: Address) -> str | None:
    if not sa.inspect(connection).has_table(schema.VERSION_TABLE):
        return None
    return _check(connection.scalar(sa.select(schema.version)), address)


def _check(version: str | None, address: Address) -> str | None:
    if version is not None and version not in schema.VERSIONS:
        raise InputError(
            f"{address}: was written by a newer jitlap, in version {version} of the tables. Upgrade jitlap"
        )
    return version


def _migrate(connection: sa.Connection, address: Address) -> None:
    """Under a lock that ends with the connection. On SQLite and PostgreSQL it is also one transaction."""
    from alembic import command
    from alembic.config import Config

    if address.dialect == "sqlite":
        _write_ahead(connection)
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    elif address.dialect == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    elif not connection.scalar(sa.select(sa.func.get_lock(name := f"jitlap.{address.database}"[:64], PATIENCE_S))):
        raise HistoryError(
            f"{address}: another jitlap has been upgrading it for {PATIENCE_S} s. Wait, or stop that one"
        )
    if _version(connection, address) != schema.VERSIONS[-1]:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "jitlap.store.history:migrations")
        command.upgrade(config, schema.VERSIONS[-1])
    connection.commit()
    if address.dialect == "mysql":
        connection.execute(sa.select(sa.func.release_lock(name)))


def _write_ahead(connection: sa.Connection) -> None:
    """This lasts in the file. SQLite does not wait for the lock that it needs, whatever the timeout."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            return
        except sa.exc.OperationalError as error:
            if getattr(error.orig, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _empty(address: Address) -> InputError:
    return InputError(f"{address}: holds no history yet. Check --db, or start one with `jitlap run` or `jitlap import`")


@contextlib.contextmanager
def _as_history_error(address: Address) -> Iterator[None]:
    """The driver's own error is dropped, since its statement and its frames may hold users' data or the password."""
    try:
        yield
    except (sa.exc.SQLAlchemyError, OSError) as error:
        cause = getattr(error, "orig", None) or error
        said = cause.args[1] if len(cause.args) == 2 and isinstance(cause.args[0], int) else cause
        text = scrub(str(said), address.secrets).strip().partition("\n")[0].rstrip(".")
        advice = "Check the file and its disk" if address.dialect == "sqlite" else "Check the server and the URL"
        raise HistoryError(f"the history {address} cannot be used: {text}. {advice}") from None
