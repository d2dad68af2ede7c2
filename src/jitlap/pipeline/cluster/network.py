"""Addresses, certificates and Dask's settings. Dask's messages are pickles, so whoever can connect can run code."""

import importlib.util
import ipaddress
import logging
import os
import socket
import ssl
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from jitlap.errors import InputError
from jitlap.text import extras

VARIABLE = "JITLAP_TLS"
PORT = 8786
NO_WEB = "127.0.0.1:0"
"""For the HTTP server that Dask always starts, by default on every interface. It is given no routes."""

SETTINGS = {
    # What would wake every few milliseconds beside a timed case.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.disk": False,
    "distributed.admin.system-monitor.interval": "60s",
    "distributed.admin.tick.interval": "10s",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.tick.cycle": "60s",
    "distributed.worker.http.routes": [],
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.worker-ttl": "60s",
    "distributed.scheduler.allowed-failures": 2,
    "distributed.comm.timeouts.connect": "10s",
}


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int
    tls: str | None  # a file with a key, its certificate and the authority's

    def __str__(self) -> str:
        return f"{self.protocol}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

    @property
    def protocol(self) -> str:
        return "tls" if self.tls else "tcp"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def security(self) -> Any:
        from distributed import Security

        own = {f"tls_{role}_{part}": self.tls for role in ("client", "scheduler", "worker") for part in ("cert", "key")}
        return Security(require_encryption=True, tls_ca_file=self.tls, **own) if self.tls else Security()

    def own_host(self) -> str:
        """This machine's address on the way there. No packet is sent."""
        family, *_, address = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(address)
            return str(probe.getsockname()[0])


def endpoint(address: str, tls: str | os.PathLike[str] | None, flag: str) -> Endpoint:
    """Checks all that can be checked without connecting."""
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        if url.scheme not in ("", "tcp", "tls") or not url.hostname or url.path.strip("/"):
            raise ValueError
        file = os.path.abspath(given) if (given := tls or os.environ.get(VARIABLE)) else None
        parsed = Endpoint(url.hostname, PORT if url.port is None else url.port, file)
    except ValueError:
        raise InputError(f"{flag}: {address!r} is not an address. Write one such as lab.example.com:{PORT}") from None
    if parsed.host in ("0.0.0.0", "::"):
        raise InputError(f"{flag}: {parsed.host} is no machine's address. Give the one that the others reach it by")
    if not parsed.tls and (url.scheme == "tls" or not parsed.is_loopback):
        raise InputError(
            f"{flag}: {parsed.host} needs mutual TLS, since whoever can connect can run code on every agent. "
            "Give --tls FILE. `jitlap certificates` makes the files"
        )
    if parsed.tls:
        try:
            ssl.create_default_context(cafile=parsed.tls).load_cert_chain(parsed.tls)
        except OSError as error:
            cause = "is not a key with its certificates" if isinstance(error, ssl.SSLError) else error.strerror
            raise InputError(f"--tls: {parsed.tls}: {cause}. Give a file that `jitlap certificates` wrote") from None
    require("distributed")
    return parsed


def require(module: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise InputError(f"{module} is not installed. Run: {extras.command('cluster')}")


def configured() -> Any:
    """Applies our settings until it is left. Dask's logs are tracebacks of what jitlap reports in its own words."""
    import dask
    import distributed  # noqa: F401  # which sets its loggers up

    for name in ("distributed", "tornado", "asyncio"):
        logging.getLogger(name).setLevel(os.environ.get("JITLAP_DASK_LOG") or logging.CRITICAL + 1)
    for name in ("client", "scheduler", "worker", "nanny"):
        logging.getLogger(f"distributed.{name}").setLevel(logging.NOTSET)
    return dask.config.set(SETTINGS)
