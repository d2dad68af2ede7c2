"""Says which results are of one and the same thing, so that they belong in one series."""

import hashlib
import json
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jitlap.analysis.trends.levels import Ints
from jitlap.record.case import Settings, is_variant, spell
from jitlap.record.measurements import BUILD_KEYS, Measurements, RunFacts

UNKNOWN_HARDWARE = "unknown hardware"
ANY_HARDWARE = "any hardware"


@dataclass(frozen=True)
class Subject:
    """A case on some hardware, whatever the compiler's build."""

    name: str
    settings: str  # as JSON
    hardware: str

    def key(self, *more: str) -> str:
        """Stored acceptances rest on this, so it must never change."""
        return hashlib.sha256(json.dumps([self.settings, self.hardware, *more]).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Subjects:
    all: list[Subject]
    of_row: Ints

    @cached_property
    def hardware(self) -> Ints:
        """A number for that of each subject."""
        return np.unique([subject.hardware for subject in self.all], return_inverse=True)[1]

    @cached_property
    def case(self) -> Ints:
        """A number for each subject, which is the same on all hardware, whatever its number of cores."""
        return codes(subject.name for subject in self.all)


def without(name: str, settings: Settings, keys: list[str]) -> str:
    for key in keys:
        name = name.replace(f" {key}={spell(settings[key])}", "", 1) if key in settings else name
    return name


def watched_name(name: str, settings: Settings) -> str:
    """A case's name without its build, and without which of several like devices it had."""
    name = without(name, settings, [key for key in settings if is_incidental(key)])
    device = str(settings.get("device", ""))
    return name.replace(f" {device}", f" {_kind(device)}", 1) if device else name


def hardware(run: RunFacts, device: str | None = None, uses_gpu: bool = True) -> str:
    """The host's name stands in only where nothing better is known."""
    gpu = (device or run.gpu) if uses_gpu else None
    cores = f"{run.cores} core{'s' if run.cores > 1 else ''}" if run.cores else None
    return ", ".join(filter(None, [run.cpu or (None if gpu else run.host), cores, gpu])) or UNKNOWN_HARDWARE


def find(measured: Measurements, any_hardware: bool = False) -> Subjects:
    cases = [(watched_name(*case), _identity(*case, any_hardware), case[1].get("device")) for case in measured.cases]
    machines = [(run.host if not run.cpu else None, run.cpu, run.cores, run.gpu) for run in measured.runs]
    kinds = codes(machines)[measured.run], codes([context.device for context in measured.contexts])[measured.context]
    rows, of_row = groups(measured.case, *kinds)
    # A case that failed early does not know its device's name, and must still meet its own series.
    devices: dict[tuple[object, ...], str] = {}
    subjects: dict[tuple[str, str], Subject] = {}
    described = []
    for row in rows:
        key = machines[measured.run[row]], measured.cases[measured.case[row]][1].get("device")
        if device := measured.context_at(row).device:
            devices[key] = device
        described.append((cases[measured.case[row]], measured.runs[measured.run[row]], device, key))
    keys = []
    for (name, identity, kind), run, device, key in described:
        where = ANY_HARDWARE if any_hardware else hardware(run, device or devices.get(key), _kind(str(kind)) != "cpu")
        keys.append(subjects.setdefault((identity, where), Subject(name, identity, where)))
    return Subjects(list(subjects.values()), codes(keys)[of_row])


def codes(values: Iterable[Hashable]) -> Ints:
    """Numbers the distinct values, in the order in which they first come."""
    known: dict[object, int] = {}
    return np.array([known.setdefault(value, len(known)) for value in values], int)


def groups(*columns: Ints) -> tuple[Ints, Ints]:
    """The first row of each distinct combination, in the order of the columns' values, and each row's combination."""
    combined: Ints = np.zeros(len(columns[0]), int)
    for column in columns:
        if int(combined.max(initial=0)) * (size := int(column.max(initial=0)) + 1) > 1 << 61:
            combined = np.unique(combined, return_inverse=True)[1]
        combined = combined * size + column
    _, first, inverse = np.unique(combined, return_index=True, return_inverse=True)
    return first, inverse


def is_incidental(key: str) -> bool:
    return key in BUILD_KEYS or (key.startswith("env.") and key.endswith("_VISIBLE_DEVICES"))


def _kind(device: str) -> str:
    return device.partition(":")[0]


def _identity(name: str, settings: Settings, any_hardware: bool) -> str:
    """A command's own text is not in it, as a model's source is not: an edit to either is marked on its series."""
    kept = {
        key: _kind(spell(value)) if key == "device" else spell(value)
        for key, value in settings.items()
        if (is_variant(key) or key.startswith("param.")) and not is_incidental(key)
    }
    if any_hardware and " threads=" not in name:  # the default is the machine's number of cores
        kept.pop("threads", None)
    if "threads" not in settings or settings.keys() & {"command", "name"}:  # only a name may tell imported cases apart
        kept["name"] = watched_name(name, settings)
    return json.dumps(kept, sort_keys=True)
