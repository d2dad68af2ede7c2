"""An agent's side of a run: the files that a client has sent, and the tasks that it does with them.

The functions without a class are those that the client calls through Dask.
"""

import asyncio
import contextlib
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from jitlap.bundle.cache import Cache, key_of
from jitlap.host import slots as machine_slots
from jitlap.host.slots import Slot, SlotLease
from jitlap.measure.context import RunContext
from jitlap.pipeline.task import Task
from jitlap.record.case import DATA_KEYS, Case
from jitlap.record.machine import Machine
from jitlap.record.pack import PackedFile
from jitlap.store.artifacts.artifact_store import blob_of, files_in
from jitlap.store.run_folder import shown
from jitlap.vcs import git
from jitlap.worker.protocol import Lengthy

HOME = Path("/jitlap-project")
"""Stands for the agent's folder in the cases that are sent."""

OBJECTS = ".jitlap-objects"

_MOST_RETURNED = 500_000_000
_MOST_VISITS = 16  # a client that was killed never says that it is done


@dataclass(frozen=True)
class Arrival:
    """What all the tasks of a run share. `repository` is where among the files the `commits` belong, HEAD first."""

    run: str
    pass_env: Sequence[str]
    max_memory: int | None
    files: dict[str, PackedFile]
    repository: str | None = None
    commits: Sequence[str] = ()
    origin: str = ""


@dataclass(frozen=True)
class Returned:
    """`outcome` is JSON, in which the paths of `files` start with one of `folders`. With none, it was not done."""

    agent: str
    outcome: str | None = None
    folders: Sequence[str] = ()
    files: dict[str, bytes] = field(default_factory=dict)


@dataclass
class _Visit:
    arrival: Arrival
    home: Path
    context: RunContext
    holds: contextlib.ExitStack
    is_ready: bool = False
    tasks: int = 0


class Host:
    def __init__(self, cache: Cache, slots: Sequence[Slot], machine: Machine) -> None:
        self._cache, self._slots, self._machine = cache, slots, machine
        self._visits: dict[str, _Visit] = {}
        self._known: dict[str, Path] = {}  # where a file with each digest was last seen
        self._free, self._changed, self._receiving = list(slots), threading.Condition(), threading.Lock()

    def arrive(self, arrival: Arrival) -> list[str]:
        """Returns the files to send. An earlier run's are used if they are still the same."""
        with self._receiving:
            for run in [run for run, visit in self._visits.items() if not visit.tasks][:-_MOST_VISITS]:
                self._visits.pop(run).holds.close()
            if arrival.run not in self._visits:
                holds, key = contextlib.ExitStack(), key_of(arrival.files, arrival.commits)
                home = self._cache.made(f"files-{key}", holds, Path.mkdir, lambda: None)
                if not any(visit.home == home and visit.tasks for visit in self._visits.values()):
                    _prune(home, arrival)
                context = holds.enter_context(RunContext.open(self._cache, arrival.pass_env, arrival.max_memory))
                context = replace(context, slots=self._slots, is_filed=False)
                self._visits[arrival.run] = _Visit(arrival, home, context, holds)
            if (visit := self._visits[arrival.run]).is_ready:
                return []
            return [name for name, file in arrival.files.items() if not self._has(visit.home / name, file)]

    def receive(self, run: str, pieces: list[tuple[str, int, bytes]]) -> None:
        for name, offset, data in pieces:
            (path := self._visits[run].home / name).parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab" if offset else "wb") as file:
                file.write(data)

    def settle(self, run: str) -> list[str]:
        """Returns the files that are not as they were listed."""
        visit = self._visits[run]
        arrival = visit.arrival
        if wrong := self.arrive(arrival):
            return wrong
        for name, file in arrival.files.items():
            (visit.home / name).chmod(0o755 if file.is_executable else 0o644)
        if arrival.commits and not ((top := visit.home / str(arrival.repository)) / ".git" / "index").exists():
            git.restore(top, visit.home / OBJECTS, arrival.commits, arrival.origin)
        visit.is_ready = True
        return []

    def leave(self, run: str) -> None:
        with self._receiving:
            if run in self._visits and not self._visits[run].tasks:
                self._visits.pop(run).holds.close()

    def do(self, worker: Any, key: str, run: str, task: Task[Any], log: str) -> Returned:
        with self._receiving:
            if not (visit := self._visits.get(run)) or not visit.is_ready:
                return Returned(worker.address)
            visit.tasks += 1

        def is_stopped() -> bool:
            """Dask cannot stop a thread. It marks the task once nobody wants it, as when the client is gone."""
            state = getattr(worker.state.tasks.get(key), "state", None)
            return state not in ("executing", "resumed") or worker.status.name not in ("running", "paused")

        def on_step(doing: str, at: int = 0) -> None:
            worker.log_event(run, [key, f"{doing}, on {self._machine.host}", isinstance(doing, Lengthy), at])

        threads = machine_slots.threads([] if task.takes_all_threads else self._slots)
        task = task.with_cases(lambda case: self._settled(case, visit.home, threads))
        try:
            with self._slot(task.cases) as slot, tempfile.TemporaryDirectory(prefix="jitlap-") as scratch:
                outcome = task.do(
                    replace(visit.context, seat=SlotLease(slot, is_stopped)), Path(scratch, "logs", log), on_step
                )
                files, room = {}, _MOST_RETURNED
                for name, path in sorted(files_in(Path(scratch)).items(), key=lambda item: item[1].stat().st_size):
                    if (room := room - path.stat().st_size) >= 0:
                        files[name] = path.read_bytes()
                for result in task.results(outcome):
                    result.machine = self._machine
                    if room < 0:
                        result.warnings.append(f"artifacts beyond {_MOST_RETURNED // 10**6} MB were not sent back")
                return Returned(worker.address, outcome.model_dump_json(), [scratch, shown(Path(scratch))], files)
        except KeyboardInterrupt:  # which would end the whole agent
            return Returned(worker.address)
        except Exception as error:
            raise RuntimeError(f"{self._machine.host}: {error}") from None
        finally:
            with self._receiving:
                visit.tasks -= 1

    def _settled(self, case: Case, home: Path, threads: int) -> Case:
        def here(path: Path) -> Path:
            return home / path.relative_to(HOME)

        settings = case.settings | ({"threads": threads} if "threads" in case.implied else {})
        for key in ("workload", *DATA_KEYS):
            if str(settings.get(key)).startswith(f"{HOME}/"):
                settings[key] = str(here(Path(str(settings[key]))))
        here(case.folder).mkdir(parents=True, exist_ok=True)
        carried = case.carried and replace(case.carried, repository=here(case.carried.repository))
        return replace(case, settings=settings, folder=here(case.folder), carried=carried)

    @contextlib.contextmanager
    def _slot(self, cases: Sequence[Case]) -> Iterator[Slot | None]:
        if not self._slots:
            yield None
            return
        with self._changed:
            fitting = self._changed.wait_for(
                lambda: [slot for slot in self._free if machine_slots.suits(slot, self._slots, cases)]
            )
            self._free.remove(slot := fitting[0])
        try:
            with machine_slots.pinned(slot):
                yield slot
        finally:
            with self._changed:
                self._free.append(slot)
                self._changed.notify_all()

    def _has(self, path: Path, file: PackedFile) -> bool:
        for source in dict.fromkeys([path, self._known.get(file.digest, path)]):
            if source.is_file() and source.stat().st_size == file.size and blob_of(source).digest == file.digest:
                if source != path:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(source, path)
                self._known[file.digest] = path
                return True
        return False


def _prune(home: Path, arrival: Arrival) -> None:
    """Of what an earlier run's commands left, which the client does not have."""
    for name, path in files_in(home).items():
        if name not in arrival.files and ".git" not in name.split("/"):
            path.unlink()


async def ask(method: str, *arguments: Any, dask_worker: Any) -> Any:
    """In a thread, since the worker's own loop must go on answering."""
    return await asyncio.to_thread(getattr(dask_worker.jitlap, method), *arguments)


def do(key: str, run: str, sealed: bytes, log: str) -> Returned:
    """The task comes as bytes, or Dask would take it apart in search of other tasks."""
    import pickle

    from distributed import get_worker

    returned: Returned = (worker := get_worker()).jitlap.do(worker, key, run, pickle.loads(sealed), log)
    return returned
