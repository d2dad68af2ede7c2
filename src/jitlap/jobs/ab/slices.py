"""Runs the two sides of a command at once, in turns of milliseconds, where that is safe and changes no figure.

docs/verdicts.md has the method.
"""

import contextlib
import glob
import json
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from jitlap.measure.command.slicer import Report
from jitlap.measure.timing import ProcessSamples
from jitlap.measure.trial import Ended, Trial
from jitlap.worker.clock import LATENCY

_SHORTEST_S = 0.1  # briefer commands follow each other closely enough as they are
_UNSLICEABLE = ("setup", "artifacts", "format", "metric.", "launcher")
_LEAST_AWAKE = 0.8
_MOST_WRITTEN = 1 << 20  # bytes, for bytecode and the like
_MOST_FILES = 200_000
_NOT_OUTPUT = (".git", ".jitlap", "__pycache__")
_SHARED_FOLDERS = ("/tmp", "/dev/shm")
_TOO_QUICK = 0.75  # of its quickest whole run. One that watches the clock would take half
_MOST_WHOLE_RUNS = 5


class Unsliceable(Exception):
    """Its text says why, in words that come before "so"."""


def suits(trial: Trial, rehearsal: ProcessSamples) -> bool:
    """Only the whole command's time qualifies, since its own clock runs on while it is stopped."""
    if sys.platform != "linux" or any(key.startswith(_UNSLICEABLE) for key in trial.launcher.case.settings):
        return False
    return rehearsal.metrics[LATENCY].value >= _SHORTEST_S


class Slices:
    def __init__(self, rehearsals: dict[Trial, ProcessSamples]) -> None:
        """Watches each side run alone once more. Raises `Unsliceable`."""
        self._whole = {trial: [process.metrics[LATENCY].value] for trial, process in rehearsals.items()}
        reports = []
        for trial in rehearsals:
            start = time.time_ns() - 10**7  # files are stamped by a coarser clock
            reports.append(report := _run([trial])[trial][1])
            self._whole[trial].append(report["seconds"])
            if report["written"] > _MOST_WRITTEN or _has_written(trial.facts.folder or Path(), start):
                raise Unsliceable("the command may write files")
            if report["awake"] < _LEAST_AWAKE:
                raise Unsliceable("the command waits for much of its time")
        if sum(report["memory"] for report in reports) > trial.launcher.most_memory():
            raise Unsliceable("both sides do not fit in memory at once")

    def measure(self, order: Sequence[Trial]) -> dict[Trial, ProcessSamples]:
        """Raises `Unsliceable`, and then the earlier pairs are in doubt too."""
        try:
            runs = _run(order)
        except Ended:
            for trial in order:
                trial.fault = None
            raise Unsliceable("the command failed beside its other side, as its log shows") from None
        for trial, (_, report) in runs.items():
            while report["seconds"] < _TOO_QUICK * min(whole := self._whole[trial]):
                if len(whole) == _MOST_WHOLE_RUNS:
                    raise Unsliceable("the command seems to run by the clock")
                whole.append(trial.measure(trial.launcher.allowance(), 0).metrics[LATENCY].value)
        return {trial: process for trial, (process, _) in runs.items()}


def _run(trials: Sequence[Trial]) -> dict[Trial, tuple[ProcessSamples, Report]]:
    stop = threading.Event()

    def run(at: int, trial: Trial) -> tuple[ProcessSamples, Report]:
        plain, report = trial.launcher, Path(folder, str(at))
        seat = replace(plain.seat, is_stopped=lambda: stop.is_set() or plain.seat.is_stopped())
        trial.launcher = replace(plain, seat=seat, slicer_report=report)
        try:
            return trial.measure(plain.allowance(), 0), json.loads(report.read_bytes())
        finally:
            trial.launcher = plain

    with tempfile.TemporaryDirectory(prefix="jitlap-") as folder, ThreadPoolExecutor(len(trials)) as pool:
        try:
            runs = dict(zip(trials, pool.map(run, range(len(trials)), trials), strict=True))
        finally:
            stop.set()
    if any(report["reaches_out"] for _, report in runs.values()):
        raise Unsliceable("the command uses a socket or a device")
    return runs


def _has_written(folder: Path, since_ns: int) -> bool:
    """Whether that folder, or a file at the top of a shared one, has changed, or there is too much to tell."""
    shared = (entry for top in _SHARED_FOLDERS for entry in _entries(top) if not entry.is_dir())
    for count, entry in enumerate(entry for entries in (shared, _walk(str(folder))) for entry in entries):
        with contextlib.suppress(OSError):
            status = entry.stat(follow_symlinks=False)
            is_new = status.st_ctime_ns >= since_ns and status.st_uid == os.getuid()
            if count == _MOST_FILES or (is_new and not _is_open(entry.path)):
                return True
    return folder.stat().st_ctime_ns >= since_ns


def _is_open(path: str) -> bool:
    """Then it is another program's, such as a log, since the command's own processes have ended."""
    for link in glob.glob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if os.readlink(link) == os.path.realpath(path):
                return True
    return False


def _walk(folder: str) -> Iterator[os.DirEntry[str]]:
    for entry in _entries(folder):
        if entry.name not in _NOT_OUTPUT:
            yield entry
            if entry.is_dir(follow_symlinks=False) and not os.path.exists(f"{entry.path}/pyvenv.cfg"):
                yield from _walk(entry.path)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
