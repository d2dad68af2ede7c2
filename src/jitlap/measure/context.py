"""What the cases of one run share, and the way from a case to its result."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from jitlap.builds.builds import Builds
from jitlap.bundle.cache import Cache
from jitlap.children import environment
from jitlap.children.forks import ForkServers
from jitlap.children.launch import Launcher
from jitlap.children.log import Log
from jitlap.children.packed import Packed
from jitlap.host import claims, slots
from jitlap.host.claims import Claim
from jitlap.host.slots import Slot, SlotLease
from jitlap.measure import bounds
from jitlap.measure.model.bundles import Bundles
from jitlap.measure.trial import Ended, Trial
from jitlap.record import secrets
from jitlap.record.case import Case
from jitlap.record.result import Result


@dataclass(frozen=True)
class RunContext:
    bundles: Bundles
    builds: Builds
    forks: ForkServers
    pass_env: Sequence[str]
    max_memory: int | None
    slots: Sequence[Slot] = ()
    packed: Mapping[str, Packed] = field(default_factory=dict)  # by the case's name
    seat: SlotLease = field(default_factory=SlotLease)
    claim: Claim | None = None
    is_filed: bool = True  # whether results will stand under the working directory's commit

    @classmethod
    @contextlib.contextmanager
    def open(cls, cache: Cache, pass_env: Sequence[str] = (), max_memory: int | None = None) -> Iterator["RunContext"]:
        with contextlib.ExitStack() as holds:
            forks = holds.enter_context(contextlib.closing(ForkServers()))
            yield cls(Bundles(cache), Builds(cache, holds), forks, pass_env, max_memory)
        cache.trim()

    @contextlib.contextmanager
    def holding(
        self, cases: Sequence[Case], on_step: Callable[[str], None], timed: bool = True
    ) -> Iterator["RunContext"]:
        """This bench with these cases' cores and GPUs to itself, from their first build to their last check."""
        if self.claim:
            yield self
            return
        slot = self.seat.slot and slots.widened(self.seat.slot, self.slots, cases)
        with claims.hold(slots.need(cases, slot, timed), on_step, self.seat.is_stopped) as claim, slots.pinned(slot):
            yield replace(self, seat=replace(self.seat, slot=slot), claim=claim)

    @contextlib.contextmanager
    def trial(self, case: Case, log_path: Path, on_step: Callable[[str], None], timed: bool = True) -> Iterator[Trial]:
        hidden = environment.of_case(case, self.pass_env, 1, own_python=True).secrets
        if "pip" in case.settings or "git" in case.settings:  # their tools see the whole environment
            hidden |= secrets.secret_values(os.environ)
        with (
            self.holding([case], on_step, timed) as held,
            Log(log_path, hidden) as log,
            contextlib.ExitStack() as holds,
        ):
            log.say(case.name)
            launcher = Launcher(
                case, log, self.pass_env, self.max_memory, on_step, held.seat, self.packed.get(case.name), self.forks
            )
            yield Trial(replace(launcher, is_filed=self.is_filed), self.bundles, hidden, holds, held.claim)

    def run(
        self,
        case: Case,
        log_path: Path,
        on_step: Callable[[str], None],
        processes: int,
        budget: float,
        is_thorough: bool = False,
    ) -> Result:
        with self.trial(case, log_path, on_step) as trial:
            timed, allowance = [], trial.launcher.allowance()
            trial.is_thorough = is_thorough or bounds.need_more(case.settings)
            with contextlib.suppress(Ended):
                trial.equip(self.builds)
                timed = [trial.measure(allowance, budget) for _ in range(processes)]
            trial.start_warm()
            return trial.bounded(trial.result(timed))


def prepared_cache() -> Cache:
    prepared = Cache.from_environment()
    prepared.prepare()
    claims.prepare()
    return prepared
