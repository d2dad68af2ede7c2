"""Starts the parts of a cluster, and lists its agents."""

import json
import re
from collections.abc import Callable

from jitlap.errors import InputError
from jitlap.host.machine import machine
from jitlap.host.slots import parse as parse_slots
from jitlap.measure.context import prepared_cache
from jitlap.pipeline.choice import Names, listed
from jitlap.pipeline.cluster import dispatch, network, resources, serving
from jitlap.pipeline.cluster.agent_side import Host
from jitlap.pipeline.lab import Tls
from jitlap.record.base import Record
from jitlap.record.machine import Machine
from jitlap.suite import registry
from jitlap.suite.settings import LABEL
from jitlap.worker.errors import suggest


class Agent(Record):
    name: str
    address: str
    slots: int
    offers: list[str]
    machine: Machine


def scheduler(address: str = "127.0.0.1", *, tls: Tls = None, on_start: Callable[[str], None] | None = None) -> None:
    """Runs Dask's scheduler on `HOST[:PORT]` until it is interrupted. `on_start` is told its whole address.

    Beyond loopback it needs `tls`, a file of `make_certificates`. The default for that is `JITLAP_TLS`.
    """
    serving.schedule(network.endpoint(address, tls, "the address"), on_start or (lambda _: None))


def agent(
    address: str,
    *,
    tls: Tls = None,
    labels: Names = (),
    backends: Names = (),
    slots: str | int | None = None,
    name: str | None = None,
    listen: str | None = None,
    on_news: Callable[[str], None] | None = None,
) -> None:
    """Offers this machine to the scheduler at `address` until it is interrupted.

    Its `name`, by default the host's, is in its results and is one of its `labels`. It offers the `backends` that are
    installed, unless they are named. `listen` is the `HOST[:PORT]` at which the scheduler reaches it.
    """
    endpoint, own = network.endpoint(address, tls, "the address"), parse_slots(slots)
    reached = network.endpoint(listen if ":" in listen else f"{listen}:0", tls, "--listen") if listen else None
    for label in listed(labels):
        if not re.fullmatch(LABEL, label):
            raise InputError(f"--label: {label!r} is not a label. Use letters, digits and .-_")
    for backend in listed(backends):
        if backend not in registry.backends():
            raise InputError(f"-b: {backend!r} is unknown. {suggest(backend, registry.backends())}")
    here = machine()
    here.host, here.load_average = name or here.host, None
    offers = resources.offered(here, own, [*listed(labels), str(here.host)], listed(backends))
    facts = {"name": here.host, "slots": len(own) or 1, "offers": offers, "machine": here.model_dump_json()}
    host, port = (reached.host, reached.port) if reached else (None, 0)
    serving.attend(endpoint, host, port, Host(prepared_cache(), own, here), facts, on_news or (lambda _: None))


def list_agents(address: str, *, tls: Tls = None) -> list[Agent]:
    """The agents that have joined the scheduler at `address`. Raises `ClusterError` if it cannot be reached."""
    with dispatch.connected(network.endpoint(address, tls, "the address")) as client:
        joined = dispatch.agents(client)
    agents = [Agent(**facts | {"machine": json.loads(facts["machine"])}, address=at) for at, facts in joined.items()]
    return sorted(agents, key=lambda agent: agent.name)
