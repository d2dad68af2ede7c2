"""A run's folder, `.jitlap/runs/ID/`.

- `run.json`: the record.
- `logs/`: what each case's processes printed.
- `artifacts/`: generated images, the files that command cases wrote, a replay's diffs, and a profile's trace and
  graphs.
- `plan.json`: the cases and the options, for `--resume`.
- `.pushed`, `.unpushed`: the artifact stores that it went to; a mark that it was meant for one and has reached none.
- `results/`: in an unfinished job only: finished cases that are not yet in `run.json`, one on each line of a file.
- `work/`: until the record is in the history: the steps of a bisection, and the kernels that a replay will save.
"""

import contextlib
import json
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from jitlap.errors import InputError
from jitlap.record.base import Record
from jitlap.record.job import JobRecord, record_of
from jitlap.store.files import reading, write_whole
from jitlap.worker.errors import suggest

RECORD, PLAN, PUSHED, OWED = "run.json", "plan.json", ".pushed", ".unpushed"
_SHARE_OF_TIME = 0.02  # rewriting the whole record after each of thousands of results would take longer than they do
_USUAL = ".jitlap"

_chosen: ContextVar[Path | None] = ContextVar("project_folder", default=None)


def project_folder() -> Path:
    return _chosen.get() or Path(os.path.abspath(os.path.expanduser(os.environ.get("JITLAP_FOLDER") or _USUAL)))


@contextlib.contextmanager
def using_project_folder(folder: str | os.PathLike[str] | None) -> Iterator[None]:
    token = _chosen.set(Path(os.path.abspath(os.path.expanduser(folder))) if folder else _chosen.get())
    try:
        yield
    finally:
        _chosen.reset(token)


def prepare_project_folder(inside: Path | None = None) -> None:
    """Makes it, with a folder inside it, and keeps it out of git unless it was there with the user's own files."""
    try:
        is_ours = project_folder().name == _USUAL or not any(project_folder().glob("*"))
        (inside or project_folder()).mkdir(parents=True, exist_ok=inside is None)
        if is_ours and not (ignore := project_folder() / ".gitignore").exists():
            ignore.write_text("*\n")
    except OSError as error:
        place = inside.parent if inside else project_folder()
        raise InputError(f"cannot write to {place}: {error.strerror}. Run from another folder") from None


def runs_folder() -> Path:
    return project_folder() / "runs"


def artifacts_of(log: Path) -> Path:
    """Where the files of the case with this log belong."""
    return log.parents[1] / "artifacts" / log.stem


def shown(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.work = path / "work"  # what a job keeps for itself. It is there until the record has been stored
        self._next_save, self._added = 0.0, 0

    @classmethod
    def new(cls) -> "RunFolder":
        return cls(runs_folder() / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}")

    def create(self, record: JobRecord, plan: str) -> None:
        """By way of a rename, so that no run is ever without its record and its plan."""
        partial = RunFolder(project_folder() / f"partial-{self.path.name}")
        prepare_project_folder(partial.work)
        try:
            write_whole(partial.path / PLAN, plan)
            partial.save(record)
            self.path.parent.mkdir(exist_ok=True)
            partial.path.rename(self.path)
        finally:
            shutil.rmtree(partial.path, ignore_errors=True)

    @classmethod
    def all(cls) -> list["RunFolder"]:
        """Those of the working directory, the last one written to first."""
        records = sorted(runs_folder().glob(f"*/{RECORD}"), key=lambda path: path.stat().st_mtime_ns, reverse=True)
        return [cls(path.parent) for path in records]

    @classmethod
    def find(cls, name: str | None) -> "RunFolder":
        """By its id or its path, or else the latest."""
        for path in () if name is None else (runs_folder() / name, Path(name)):
            if os.path.isfile(path / RECORD):
                return cls(path.absolute())
        if not (folders := cls.all()):
            raise InputError(f"there is no run in {runs_folder()}. Go to the folder where `jitlap run` was started")
        if name is not None:
            raise InputError(f"there is no run {name!r}. {suggest(name, [folder.path.name for folder in folders])}")
        return folders[0]

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        from filelock import FileLock, Timeout  # which is slow to import

        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"run {self.path.name} is still going. Wait for it, or stop it first") from None
        with lock:
            yield

    def was_pushed(self, place: object) -> bool:
        """Even if the store has since freed it."""
        return (path := self.path / PUSHED).exists() and str(place) in path.read_text("utf-8").splitlines()

    def mark_pushed(self, place: object) -> None:
        with (self.path / PUSHED).open("a", encoding="utf-8") as file:
            file.write(f"{place}\n")
        (self.path / OWED).unlink(missing_ok=True)

    @property
    def is_owed(self) -> bool:
        """Whether it was meant for an artifact store, and has reached none."""
        return (self.path / OWED).exists()

    def mark_owed(self) -> None:
        (self.path / OWED).touch()

    def amend(self, record: JobRecord) -> None:
        """Rewrites a finished record, which keeps its place among the runs."""
        before = (self.path / RECORD).stat()
        self.save(record)
        os.utime(self.path / RECORD, ns=(before.st_atime_ns, before.st_mtime_ns))

    def log_path(self, index: int, case: str) -> Path:
        return self.path / "logs" / f"{index + 1:03}-{re.sub(r'[^A-Za-z0-9_=.]+', '-', case).strip('-.')[:80]}.log"

    def add(self, run: JobRecord, outcomes: Sequence[Record]) -> None:
        """They are on disk at once and together, in a journal that the next save of the record empties."""
        (self.path / "results").mkdir(exist_ok=True)
        lines = "\n".join(outcome.model_dump_json() for outcome in outcomes)
        write_whole(self.path / "results" / f"{self._added:06}.json", lines)
        self._added += 1
        for outcome in outcomes:
            _add(run, outcome)
        if time.monotonic() >= self._next_save:
            self.save(run)

    def save(self, run: JobRecord) -> None:
        start = time.process_time()
        write_whole(self.path / RECORD, run.model_dump_json())
        shutil.rmtree(self.path / "results", ignore_errors=True)
        self._next_save = time.monotonic() + (time.process_time() - start) / _SHARE_OF_TIME

    def load(self) -> JobRecord:
        """The record, with the results that were written after it."""
        later = []
        for path in sorted(self.path.glob("results/*.json")):
            with contextlib.suppress(FileNotFoundError):  # a run that is still going has just moved it to the record
                later.append((path, path.read_bytes()))
        run = read_run(self.path / RECORD)
        for path, data in later:
            with _reading(path):
                for line in data.strip().split(b"\n"):
                    _add(run, run.Outcome.model_validate_json(line))
        return run


def _add(run: JobRecord, outcome: Any) -> None:
    if outcome.case in run.pending:
        run.add(outcome)
        run.pending.remove(outcome.case)


def read_run(path: Path) -> JobRecord:
    with _reading(path):
        return record_of(path, json.loads(path.read_bytes()))


def _reading(path: Path) -> contextlib.AbstractContextManager[None]:
    return reading(path, "a run record", "Give a file that `jitlap run` wrote")
