"""Has a cluster do a run's tasks.

Dask places each task, and places it again when its agent dies. Only as many are handed over as can run at once, so
that a case costs the same in a large suite as in a small one, and none is left waiting for an agent that has gone.
"""

import contextlib
import functools
import json
import math
import pickle
import queue
import secrets
import tempfile
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jitlap.errors import ClusterError
from jitlap.pipeline.cluster import agent_side, network, resources
from jitlap.pipeline.cluster.agent_side import Returned
from jitlap.pipeline.cluster.network import Endpoint
from jitlap.pipeline.cluster.sending import Sender
from jitlap.pipeline.task import ScheduledTask
from jitlap.record.machine import Machine
from jitlap.record.manifest import inside
from jitlap.record.result import Status
from jitlap.store.run_folder import shown
from jitlap.worker.protocol import Lengthy

Needs = frozenset[str]

_LOOK_S = 1.0  # how often the agents are counted
_GRACE_S = 10  # for an agent that was there, and may be joining again
_FETCH_S = 60
_MOST_SENDINGS = 5
_MOST_FAULTS = 5  # in a row


@contextlib.contextmanager
def connected(endpoint: Endpoint) -> Iterator[Any]:
    with network.configured():
        import distributed

        try:
            client = distributed.Client(str(endpoint), security=endpoint.security(), timeout=5, set_as_default=False)
        except (OSError, RuntimeError) as error:
            advice = "Check that it runs, and that both have --tls files of one set, or neither has any"
            cause = str(error.__cause__ or error).rpartition(": ")[2].rstrip(".")
            raise ClusterError(
                f"the scheduler at {endpoint} is down, or refuses this client: {cause}. {advice}"
            ) from None
        try:
            yield client
        finally:
            with contextlib.suppress(OSError, RuntimeError):
                client.close(timeout=3)


def agents(client: Any) -> dict[str, dict[str, Any]]:
    """By address, what each told the scheduler. Dask's other workers are left out."""
    try:
        workers = client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=30)["workers"]
    except (OSError, RuntimeError, AttributeError):  # the client has given up, and dropped its scheduler
        raise _lost() from None
    return {address: worker["jitlap"] for address, worker in workers.items() if "jitlap" in worker}


def _lost() -> ClusterError:
    return ClusterError("the connection to the scheduler was lost. What was finished is kept")


class Dispatcher:
    def __init__(
        self,
        client: Any,
        tasks: Sequence[ScheduledTask],
        pass_env: Sequence[str],
        max_memory: int | None,
        is_resumed: bool,
        holds: contextlib.ExitStack,
    ) -> None:
        scratch = Path(holds.enter_context(tempfile.TemporaryDirectory(prefix="jitlap-")))
        self._client = client
        self._sender = Sender([case for scheduled in tasks for case in scheduled.task.cases], scratch)
        self._arrival = self._sender.arrival(f"jitlap-{secrets.token_hex(8)}", pass_env, max_memory)
        self._waiting: dict[Needs, deque[ScheduledTask]] = {}
        offers = [frozenset(agent["offers"]) for agent in agents(client).values()]
        for scheduled in tasks:
            self._waiting.setdefault(resources.needed(scheduled.task.cases, offers), deque()).append(scheduled)
        self._seen = dict.fromkeys(self._waiting if is_resumed else (), time.monotonic())  # when each last had an agent
        self._faults = 0
        self._flying: dict[str, tuple[Any, ScheduledTask, Needs]] = {}
        self._news: queue.SimpleQueue[tuple[str, str | None, int]] = queue.SimpleQueue()
        self._agents: list[tuple[Needs, int]] = []
        self._hosts: Counter[str] = Counter()

    def run(self) -> None:
        def hear(event: tuple[float, tuple[str, str, bool, int]]) -> None:
            key, doing, is_lengthy, at = event[1]
            self._news.put((key, Lengthy(doing) if is_lengthy else doing, at))

        self._client.subscribe_topic(self._arrival.run, hear)
        looked = -_LOOK_S
        try:
            while self._flying or any(self._waiting.values()):
                if time.monotonic() - looked >= _LOOK_S:
                    self._look()
                    looked = time.monotonic()
                self._submit()
                with contextlib.suppress(queue.Empty):
                    is_busy = self._flying or any(self._waiting.values())
                    self._hear(*self._news.get(timeout=_LOOK_S if is_busy else 0))
        finally:
            self._leave()

    def _look(self) -> None:
        self._agents = [(frozenset(agent["offers"]), agent["slots"]) for agent in agents(self._client).values()]
        for needs, waiting in self._waiting.items():
            if self._room(needs):
                self._seen[needs] = time.monotonic()
            elif time.monotonic() - self._seen.get(needs, -math.inf) > _GRACE_S:
                for key, (future, scheduled, own) in list(self._flying.items()):
                    if own == needs and not future.done():
                        del self._flying[key]
                        future.release()
                        waiting.appendleft(scheduled)
                reason = resources.lack(needs, [offers for offers, _ in self._agents])
                while waiting:
                    scheduled = waiting.popleft()
                    _give_up(scheduled, "unavailable", reason)

    def _room(self, needs: Needs) -> int:
        return sum(slots for offers, slots in self._agents if needs <= offers)

    def _submit(self) -> None:
        """What few agents can do goes first. A task leaves room for those that need all of its agents and more."""
        for needs in sorted(self._waiting, key=self._room):
            able = self._able(needs)
            busy = sum(self._able(own) <= able for _, _, own in self._flying.values())
            for _ in range(min(self._room(needs) - busy, len(self._waiting[needs]))):
                scheduled, key = self._waiting[needs].popleft(), f"case-{secrets.token_hex(16)}"
                sealed = pickle.dumps(scheduled.task.with_cases(self._sender.moved))
                call = functools.partial(agent_side.do, key, self._arrival.run, sealed, scheduled.log.name)
                if self._client.status != "running":
                    raise _lost()
                future = self._client.submit(call, key=key, resources=dict.fromkeys(needs, 1))
                self._flying[key] = future, scheduled, needs
                future.add_done_callback(lambda done: self._news.put((done.key, None, 0)))

    def _able(self, needs: Needs) -> set[int]:
        return {at for at, (offers, _) in enumerate(self._agents) if needs <= offers}

    def _hear(self, key: str, doing: str | None, at: int) -> None:
        from distributed import KilledWorker

        if key not in self._flying:
            return
        future, scheduled, needs = self._flying[key]
        if doing is not None:
            scheduled.on_step(doing, at)
            return
        if future.cancelled():
            raise _lost()
        if future.status == "error":
            del self._flying[key]
            if isinstance(error := future.exception(), KilledWorker):
                _give_up(scheduled, "failed", "three agents died while they ran it")
                return
            self._faults += 1
            if self._faults == _MOST_FAULTS:  # a broken agent is always free, and would take the whole suite
                raise ClusterError(f"an agent keeps failing: {error}. Mend it, or stop it")
            self._waiting[needs].append(scheduled)
            return
        try:
            returned: Returned = future.result(timeout=_FETCH_S if future.done() else 0)
        except TimeoutError:  # its agent died with the answer, and Dask has placed it again
            future.add_done_callback(lambda done: self._news.put((done.key, None, 0)))
            return
        except Exception:
            raise _lost() from None
        del self._flying[key]
        future.release()
        if returned.outcome is None:
            self._equip(returned.agent, scheduled)
            self._waiting[needs].appendleft(scheduled)
        else:
            self._faults = 0
            scheduled.on_done(_unpacked(scheduled, returned))

    def _equip(self, agent: str, scheduled: ScheduledTask) -> None:
        def ask(*arguments: Any) -> Any:
            return self._client.run(agent_side.ask, *arguments, workers=[agent])[agent]

        if self._arrival.files and not self._hosts[agent]:
            scheduled.on_step("sending the files to an agent")
        self._hosts[agent] += 1
        try:
            self._sender.send(self._arrival, ask)
        except (OSError, KeyError) as error:
            # An agent that has just died is no error. One that cannot take the files would be asked for ever.
            if self._hosts[agent] > _MOST_SENDINGS:
                raise ClusterError(
                    f"the agent at {agent} cannot take the run's files: {error}. Mend it, or stop it"
                ) from None

    def _leave(self) -> None:
        if self._client.status == "running":
            with contextlib.suppress(OSError, RuntimeError):
                self._client.cancel([future for future, _, _ in self._flying.values()])
                if self._hosts:
                    options = {"workers": list(self._hosts), "wait": False, "on_error": "ignore", "callback_timeout": 5}
                    self._client.run(agent_side.ask, "leave", self._arrival.run, **options)


def _give_up(scheduled: ScheduledTask, status: Status, reason: str) -> None:
    outcome = scheduled.task.undone(status, reason)
    for result in scheduled.task.results(outcome):
        result.machine = Machine()  # or it would pass for the client's
    scheduled.on_done(outcome)


def _unpacked(scheduled: ScheduledTask, returned: Returned) -> Any:
    """With its files in the run's folder, and its cases named as they are here."""
    home, text = scheduled.log.parents[1], str(returned.outcome)
    for name, data in returned.files.items():
        (path := home / inside(name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    for folder in dict.fromkeys(returned.folders):
        there, here = (json.dumps(f"{path}/", ensure_ascii=False)[1:-1] for path in (folder, shown(home)))
        text = text.replace(there, here)
    outcome = scheduled.task.parse(text)
    for result, case in zip(scheduled.task.results(outcome), scheduled.task.cases, strict=True):
        result.case, result.settings["workload"] = case.name, case.public_settings["workload"]
    return outcome
