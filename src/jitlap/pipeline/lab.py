"""Where a job's cases run: on this machine, on its slots, or on a cluster."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from jitlap.builds import import_roots
from jitlap.bundle.cache import Cache
from jitlap.errors import InputError
from jitlap.host import slots as machine_slots
from jitlap.host.slots import Slot
from jitlap.measure.context import RunContext
from jitlap.pipeline.local import spread
from jitlap.pipeline.plan import JobPlan
from jitlap.pipeline.task import ScheduledTask
from jitlap.record.case import Case

if TYPE_CHECKING:
    from jitlap.pipeline.cluster.network import Endpoint

Tls = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Lab:
    slots: list[Slot]
    cluster: "Endpoint | None"

    @classmethod
    def of(cls, slots: str | int | None, cluster: str | None, tls: Tls) -> "Lab":
        if cluster is None:
            return cls(machine_slots.parse(slots), None)
        if slots is not None:
            raise InputError("--slots divides this machine, and --cluster uses others. Give --slots to each agent")
        from jitlap.pipeline.cluster import network

        return cls([], network.endpoint(cluster, tls, "--cluster"))

    @property
    def threads(self) -> int:
        return machine_slots.threads(self.slots)

    def notes(self, cases: Sequence[Case]) -> list[str]:
        """Refuses what cannot be done here."""
        if self.cluster:
            import_roots.refuse_agents_copies(cases)
            return []
        if any("label" in case.settings for case in cases):
            return ["labels choose machines only with --cluster, so all cases ran here"]
        return []

    @contextlib.contextmanager
    def open(
        self, cache: Cache, plan: JobPlan, max_memory: int | None, is_resumed: bool = False
    ) -> Iterator[Callable[[Sequence[ScheduledTask]], None]]:
        """Gives the function that does tasks. A cluster is reached first, so that no run begins without it."""
        with contextlib.ExitStack() as holds:
            if self.cluster:
                from jitlap.pipeline.cluster.dispatch import Dispatcher, connected

                def send(tasks: Sequence[ScheduledTask]) -> None:
                    if tasks:
                        Dispatcher(client, tasks, plan.pass_env, max_memory, is_resumed, holds).run()

                client = holds.enter_context(connected(self.cluster))
                yield send
            else:
                context = holds.enter_context(RunContext.open(cache, plan.pass_env, max_memory))
                yield functools.partial(spread, replace(context, slots=self.slots, packed=plan.packed))
