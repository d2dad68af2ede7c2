"""Where a history is. Printing an address never shows its login."""

import importlib.util
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from jitlap.errors import InputError
from jitlap.text import extras
from jitlap.worker.errors import suggest

VARIABLE = "JITLAP_DB"

_DIALECTS = {"sqlite": "sqlite", "postgresql": "postgresql", "postgres": "postgresql"}
_DIALECTS |= {"mysql": "mysql", "mariadb": "mysql"}
DRIVERS = {"postgresql": "psycopg", "mysql": "pymysql"}
PORTS = {"postgresql": 5432, "mysql": 3306}
_SCHEME = re.compile(r"([A-Za-z]\w{0,20})(?:\+\w+)?://")
_OPTION = r"[a-z_]\w*=[^&]*"
# The login ends at the first @ after which all is well, so a password needs no escapes.
_SERVER = re.compile(
    r"(?:(?P<user>[^:/]*)(?::(?P<password>.*?))?@)??(?P<host>[\w.%-]*|\[[0-9A-Fa-f:.]+\])(?::(?P<port>\d{1,5}))?"
    rf"/(?P<database>[^/?@\s]+)(?:\?(?P<options>{_OPTION}(?:&{_OPTION})*))?",
    re.DOTALL,
)
_GATEWAY = re.compile(r"(\w[\w.-]*@)?(\w[\w.-]*|\[[0-9A-Fa-f:.]+\])(:\d{1,5})?")
_LONGEST = 4096


@dataclass(frozen=True)
class Address:
    dialect: str
    database: str  # for SQLite, the file
    host: str | None = None
    port: int | None = None
    gateway: str | None = None  # of an SSH tunnel
    user: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    options: dict[str, str] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        if self.dialect == "sqlite":
            return os.path.relpath(self.database) if Path(self.database).is_relative_to(Path.cwd()) else self.database
        port, tunnel = f":{self.port}" if self.port else "", f" through {self.gateway}" if self.gateway else ""
        return f"{self.dialect}://{self.host or ''}{port}/{self.database}{tunnel}"

    @property
    def secrets(self) -> list[str]:
        named = [value for name, value in self.options.items() if "pass" in name]
        return [text for text in (self.password, *named) if text]


def find(given: str | os.PathLike[str] | None, default: Path) -> Address:
    """No message repeats the text, since a slip in a URL can put its password anywhere."""
    text, source = (os.environ.get(VARIABLE, ""), VARIABLE) if given is None else (os.fspath(given), "--db")
    if not (text := text.strip()):
        return Address("sqlite", str(default))
    if not (scheme := _SCHEME.match(text)):
        if re.search(r":.*@|://|\bpassword=", text) or looks_remote(text):
            raise InputError(
                f"{source} is neither a URL nor a file. Write it as postgresql://USER:PASSWORD@HOST/DATABASE"
            )
        return _file(text, source)
    if (dialect := _DIALECTS.get(scheme[1].lower())) is None:
        raise InputError(f"{source}: {scheme[1]!r} is not a database that jitlap uses. {suggest(scheme[1], _DIALECTS)}")
    if dialect == "sqlite":
        if not text[scheme.end() :].startswith("/") or "?" in text:
            raise InputError(f"{source}: a SQLite URL is sqlite:///FILE, with three slashes and no options")
        return _file(text[scheme.end() + 1 :], source)
    match = len(text) < _LONGEST and _SERVER.fullmatch(text, scheme.end())
    if not match or int(match["port"] or 0) > 65535:
        raise InputError(f"{source} is not a whole URL. Write it as {dialect}://USER:PASSWORD@HOST:PORT/DATABASE")
    options = dict(unquote(option).split("=", 1) for option in (match["options"] or "").split("&") if option)
    if (gateway := options.pop("ssh", None)) is not None and not _GATEWAY.fullmatch(gateway):
        raise InputError(f"{source}: ssh= takes the machine to log in to. Write it as ssh=USER@HOST:PORT")
    if importlib.util.find_spec(DRIVERS[dialect]) is None:
        raise InputError(f"{source} needs the driver {DRIVERS[dialect]}. Run: {extras.command(dialect)}")
    user, password, host = (match[name] and unquote(match[name]) for name in ("user", "password", "host"))
    port = int(match["port"]) if match["port"] else None
    return Address(
        dialect, unquote(match["database"]), host.strip("[]") or None, port, gateway, user, password, options
    )


def looks_remote(text: str) -> bool:
    """Whether a path is more likely a server's address with its scheme left out or mistyped."""
    first, slash, _ = text.partition("/")
    is_host = slash and re.fullmatch(r"localhost|\w[\w-]*(\.[\w-]+)+", first)
    return bool(is_host or re.search(r"[:@]|^\w+=", first)) and not os.path.exists(first)


def _file(text: str, source: str) -> Address:
    if text in ("", ":memory:") or os.path.isdir(os.path.expanduser(text)):
        raise InputError(f"{source} names no file for SQLite to keep the history in. Give one, such as history.db")
    return Address("sqlite", os.path.abspath(os.path.expanduser(text)))
