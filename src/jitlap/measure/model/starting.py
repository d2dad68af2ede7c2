"""Starts a case's worker."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from jitlap.children.child import Allowance, Child, Fault
from jitlap.children.launch import Launcher
from jitlap.host import gpu_meter
from jitlap.measure.model import bundles, fetching
from jitlap.measure.model.bundles import Bundles
from jitlap.measure.model.worker import Worker
from jitlap.measure.partial_result import PartialResult
from jitlap.record.case import group
from jitlap.suite import registry
from jitlap.worker.messages import SetupMessage, Wanted
from jitlap.worker.session import Session

Purpose = Literal["compile", "time", "capture", "profile"]
"""What a worker will be asked for. Each includes those before it."""

_SESSION = "jitlap.worker.session:Session"


@contextlib.contextmanager
def start_worker(
    launcher: Launcher,
    source: Bundles,
    allowance: Allowance,
    facts: PartialResult,
    store: Path | None,
    purpose: Purpose,
) -> Iterator[Worker]:
    """Workers with the same `store` reuse one compile. With none, the compile is cold.

    Only a case's first worker may be a fork. Those that repeat its calls must each have a memory layout of their own.
    """
    with _child(launcher, allowance, facts, may_fork=facts.compiler is None or purpose == "compile") as (
        child,
        backend,
        setup,
    ):
        if (packed := launcher.packed) and packed.program:
            setup["packed_by"] = (packed.entry.compiler.version or "") if packed.entry.compiler else None
        kept_in = (packed and packed.program) or store
        setup["store"] = str(kept_in) if kept_in else None
        setup["captures"], setup["profiles"] = purpose in ("capture", "profile"), purpose == "profile"
        session: Session = child.service
        another = functools.partial(start_worker, launcher, source, allowance, facts, store, purpose)
        earlier = frozenset() if launcher.case.device_kind in (None, "cpu") else gpu_meter.processes()
        started = child.begin(session.open, backend, setup, _able_backends(setup))
        worker = Worker(child, launcher, source, facts, another, started, earlier=earlier)
        try:
            yield worker
        finally:
            if worker.gpu:
                worker.gpu.stop()


def _able_backends(setup: SetupMessage) -> str:
    """For the message of a backend that refuses this target or shard."""
    target, shards = setup["target"], setup["shard"] > 1
    return registry.backends_that(
        lambda backend: (backend.has_targets or not target) and (backend.shards or not shards)
    )


def fetch_bundle(launcher: Launcher, source: Bundles, allowance: Allowance, facts: PartialResult) -> Wanted:
    """Leaves the case's bundle in `facts`, with no need of its device."""
    with _child(launcher, allowance, facts, may_fork=True) as (child, backend, setup):
        session: Session = child.service
        wanted = session.wants(backend, setup)
    fetching.fetch(launcher, source, facts, wanted)
    return wanted


@contextlib.contextmanager
def _child(
    launcher: Launcher, allowance: Allowance, facts: PartialResult, may_fork: bool
) -> Iterator[tuple[Child, str, SetupMessage]]:
    """A worker that has been asked nothing, the backend to ask it for, and the setup of a cold compile."""
    settings, python = launcher.case.settings, launcher.python
    if packed := launcher.packed:
        facts.recipe = packed.bundle.recipe
    facts.recipe = recipe = facts.recipe or bundles.recipe_of(launcher)
    if (plugin := registry.backends().get(str(settings["backend"]))) is None:
        raise Fault("unavailable", f"the backend {settings['backend']} is not installed. Install its package")
    threads = int(settings["threads"])
    facts.environment = launcher.environment(python, threads).recorded
    can_fork = may_fork and registry.declared(plugin.name).forks and launcher.case.device_kind in (None, "cpu")
    plugins, preloads = [plugin.target, *bundles.plugins(recipe)], [plugin.target] if can_fork else []
    with launcher.start(_SESSION, python, threads, plugins, allowance, preloads) as child:
        setup = SetupMessage(
            device=str(settings.get("device", "")),
            precision=str(settings["precision"]),
            threads=threads,
            options=group(settings, "opt"),
            scratch=str(child.process.scratch),
            store=None,
            target=str(settings["target"]) if "target" in settings else None,
            captures=False,
            profiles=False,
            shard=int(settings.get("shard", 1)),
            packed_by=None,
        )
        yield child, plugin.target, setup
