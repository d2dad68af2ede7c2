"""Sends a run's files and commits to an agent."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jitlap.builds import project_files
from jitlap.errors import ClusterError
from jitlap.pipeline.cluster.agent_side import HOME, OBJECTS, Arrival
from jitlap.record.case import WORKING_TREE, Carried, Case
from jitlap.record.secrets import conceal
from jitlap.store.packs import listed
from jitlap.vcs import git, source

_PIECE = 16 << 20
_MOST_COPIED = 200 << 20


class Sender:
    """Each ref is looked up once, so that every machine measures the same commit."""

    def __init__(self, cases: Sequence[Case], scratch: Path) -> None:
        self._project, self._top = project_files.gather(cases), None
        self._files, self._commits = dict(_frozen(self._project.files, scratch)), dict[object, str]()
        refs = {case.settings["git"] for case in cases if "git" in case.settings}
        if refs:
            self._top = git.top()
            pinned = {case.settings["git"]: case.carried.commit for case in cases if case.carried}
            self._commits = {ref: pinned.get(ref) or source.commit(str(ref)) for ref in refs - {WORKING_TREE}}
        self._sent = list(dict.fromkeys([git.commit("HEAD"), *sorted(self._commits.values())])) if self._commits else []
        if self._sent:
            git.save(self._sent, scratch / OBJECTS)
            self._files[OBJECTS] = scratch / OBJECTS

    def arrival(self, run: str, pass_env: Sequence[str], max_memory: int | None) -> Arrival:
        repository = self._project.place(self._top, Path()).as_posix() if self._top else None
        origin = git.ask("remote", "get-url", "origin")  # for submodules, unless it holds a login
        files = {name: listed(path) for name, path in self._files.items()}
        return Arrival(
            run, pass_env, max_memory, files, repository, self._sent, origin if conceal("", origin) == origin else ""
        )

    def moved(self, case: Case) -> Case:
        if self._top and "git" in case.settings:
            case = replace(case, carried=Carried(self._top, self._commits.get(case.settings["git"]), str(self._top)))
        return self._project.moved(case, HOME)

    def send(self, arrival: Arrival, ask: Callable[..., Any]) -> None:
        for batch in self._batches(ask("arrive", arrival)):
            ask("receive", arrival.run, batch)
        if changed := ask("settle", arrival.run):
            raise ClusterError(f"{self._files[changed[0]]} has changed since the run began, so machines would differ")

    def _batches(self, names: list[str]) -> Iterator[list[tuple[str, int, bytes]]]:
        batch, size = [], 0
        for name in names:
            with self._files[name].open("rb") as file:
                offset = 0
                while (data := file.read(_PIECE)) or not offset:
                    batch.append((name, offset, data))
                    offset, size = offset + max(len(data), 1), size + len(data)
                    if size >= _PIECE:
                        yield batch
                        batch, size = [], 0
        if batch:
            yield batch


def _frozen(files: Mapping[str, Path], scratch: Path) -> Iterator[tuple[str, Path]]:
    """Small files are copied, since a log grows and sources are edited while the run lasts."""
    room = _MOST_COPIED
    for index, (name, path) in enumerate(sorted(files.items(), key=lambda item: item[1].stat().st_size)):
        room -= path.stat().st_size
        yield name, Path(shutil.copy(path, scratch / str(index))) if room >= 0 else path
