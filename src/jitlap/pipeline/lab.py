"""Where a job's cases run: on this machine, on its slots, or on a cluster."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from jitlap.builds import import_roots
from jitlap.bundle.cache import Cache
from jitlap.children.packed import Packed
from jitlap.errors import InputError
from jitlap.host import slots as slotting
from jitlap.host.slots import Slot
from jitlap.measure.context import RunContext
from jitlap.pipeline.local import spread
from jitlap.pipeline.task import Errand
from jitlap.record.case import Case

if TYPE_CHECKING:
    from jitlap.pipeline.cluster.network import Endpoint

Tls = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Lab:
    slots: list[Slot]
    cluster: "Endpoint | None"
    packed: Mapping[str, Packed] = field(default_factory=dict)

    @classmethod
    def of(cls, slots: str | int | None, cluster: str | None, tls: Tls) -> "Lab":
        if cluster is None:
            return cls(slotting.parse(slots), None)
        if slots is not None:
            raise InputError("--slots divides this machine, and --cluster uses others. Give --slots to each agent")
        from jitlap.pipeline.cluster import network

        return cls([], network.endpoint(cluster, tls, "--cluster"))

    @property
    def threads(self) -> int:
        return slotting.threads(self.slots)

    def notes(self, cases: Sequence[Case]) -> list[str]:
        """Refuses what cannot be done here."""
        if self.cluster:
            import_roots.refuse_agents_copies(cases)
            return []
        if len(self.slots) < 2 and (crowd := next((case for case in cases if case.is_crowd), None)):
            raise InputError(f"{crowd.name}: copies=all runs a case on every slot at once. Give --slots, such as 2")
        return ["labels choose machines only with --cluster, so all cases ran here"] * any(
            "label" in case.settings for case in cases
        )

    @contextlib.contextmanager
    def open(
        self, cache: Cache, pass_env: Sequence[str], max_memory: int | None, is_resumed: bool = False
    ) -> Iterator[Callable[[Sequence[Errand]], None]]:
        """Gives the function that does errands. A cluster is reached first, so that no run begins without it."""
        with contextlib.ExitStack() as holds:
            if self.cluster:
                from jitlap.pipeline.cluster.dispatch import Dispatcher, connected

                client = holds.enter_context(connected(self.cluster))
                yield (
                    lambda errands: (
                        Dispatcher(client, errands, pass_env, max_memory, is_resumed, holds).run() if errands else None
                    )
                )
            else:
                context = holds.enter_context(RunContext.open(cache, pass_env, max_memory))
                yield lambda errands: spread(replace(context, slots=self.slots, packed=self.packed), errands)
