"""Divides a machine into slots: sets of cores, each with one GPU or none."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from jitlap.errors import InputError
from jitlap.host import claims, limits
from jitlap.host.claims import ANY_GPU, Need
from jitlap.host.gpus import KINDS, gpus
from jitlap.record.case import Case, group, spell
from jitlap.worker.resources import allowed_cores, allowed_cpus, core_of

_VISIBLE = {"cuda": ["CUDA_VISIBLE_DEVICES"], "rocm": ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"]}
_FORMS = "Write a count such as 2, sets of CPUs such as 0-3,4-7, or GPUs such as cuda or rocm:0,rocm:1"
_CPUS = r"\d{1,4}(?:-\d{1,4})?(?:\+\d{1,4}(?:-\d{1,4})?)*"


@dataclass(frozen=True)
class Slot:
    cpus: tuple[int, ...]
    kind: str | None = None
    indices: tuple[int, ...] = ()  # among the GPUs of its kind that this process sees

    @property
    def cores(self) -> int:
        return len(set(map(core_of, self.cpus)))

    @property
    def name(self) -> str:
        starts = [cpu for cpu in self.cpus if cpu - 1 not in self.cpus]
        ends = [cpu for cpu in self.cpus if cpu + 1 not in self.cpus]
        spans = zip(starts, ends, strict=True)
        cpus = "+".join(f"{start}-{end}" if end > start else str(start) for start, end in spans)
        return f"{self.kind}:{'+'.join(map(str, self.indices))}@{cpus}" if self.kind else f"cpu:{cpus}"

    @property
    def variables(self) -> dict[str, str]:
        """HIP counts among the devices that ROCr leaves it."""
        if self.kind is None:
            return {}
        own = ",".join(_physical(self.kind, index, os.environ) for index in self.indices)
        if self.kind == "rocm":
            return {"ROCR_VISIBLE_DEVICES": own, "HIP_VISIBLE_DEVICES": ",".join(map(str, range(len(self.indices))))}
        return {"CUDA_VISIBLE_DEVICES": own, "CUDA_DEVICE_ORDER": os.environ.get("CUDA_DEVICE_ORDER", "PCI_BUS_ID")}


@dataclass(frozen=True)
class SlotLease:
    """Where one case runs, and what it hears from outside. Copies of a case wait at `barrier` for each other."""

    slot: Slot | None = None
    is_stopped: Callable[[], bool] = lambda: False
    barrier: Callable[[], object] | None = None


def parse(text: str | int | None) -> list[Slot]:
    if text is None:
        return []
    specs, cores = str(text).lower().replace(" ", "").split(","), allowed_cores()
    if len(specs) == 1 and re.fullmatch(r"[0-9]{1,9}", specs[0]):
        count, usable = int(specs[0]), limits.usable_cores()
        if not 1 <= count <= usable:
            raise InputError(f"--slots is {count}, but jitlap may use {usable} cores here. Give 1 to {usable}")
        slots = [Slot(_share(cores[:usable], at, count)) for at in range(count)]
    else:
        slots = _listed(specs, cores[: limits.usable_cores()])
    used_cores = [core for slot in slots for core in set(map(core_of, slot.cpus))]
    cards = [(slot.kind, slot.indices) for slot in slots if slot.kind]
    if len(set(used_cores)) < len(used_cores) or len(set(cards)) < len(cards):
        names = ", ".join(slot.name for slot in slots)
        raise InputError(f"--slots: two of {names} share a core or a GPU. A core's hardware threads go in one slot")
    if sys.platform != "linux" and len(slots) > 1:
        raise InputError("--slots needs Linux, since other systems cannot keep a process on its cores. Leave it out")
    return slots


def threads(slots: Sequence[Slot]) -> int:
    """The default for a case."""
    return min((slot.cores for slot in slots), default=limits.usable_cores())


def suits(slot: Slot, slots: Sequence[Slot], cases: Sequence[Case]) -> bool:
    kinds = {case.device_kind for case in cases} & {other.kind for other in slots}
    return len(kinds) != 1 or slot.kind in kinds


def widened(slot: Slot, slots: Sequence[Slot], cases: Sequence[Case]) -> Slot:
    """What does not fit in a slot gets the cores of all. If it asks for more than one GPU, it sees all of theirs."""
    cpus = tuple(sorted(cpu for other in slots for cpu in other.cpus))
    for case in cases:
        settings, kind = case.settings, case.device_kind or slot.kind
        names_gpus = ":" in str(settings.get("device")) or int(settings.get("shard", 1)) > 1
        if case.runs_copies or (slot.kind and kind in _VISIBLE and (names_gpus or kind != slot.kind)):
            indices = tuple(index for other in slots if other.kind == kind for index in other.indices)
            return Slot(cpus, kind if indices else None, indices)
    is_wide = any(int(case.settings.get("threads", 1)) > slot.cores for case in cases)
    return replace(slot, cpus=cpus) if is_wide else slot


def need(cases: Sequence[Case], slot: Slot | None, timed: bool) -> Need:
    cards: set[str] = set()
    for case in cases:
        given = {name: spell(value) for name, value in group(case.settings, "env").items()}
        variables = {**os.environ, **(slot.variables if slot else {}), **given}
        kind = case.device_kind or (slot.kind if slot and "command" in case.settings else None)
        if kind in _VISIBLE:
            first = int(str(case.settings.get("device", "")).partition(":")[2] or 0)
            own = (_physical(kind, first + at, variables) for at in range(int(case.settings.get("shard", 1))))
            cards |= {f"{kind}:{name}" for name in own}
        elif kind not in (None, "cpu"):  # these libraries count in an order of their own
            cards.add(ANY_GPU)
    cores = set(map(core_of, slot.cpus if slot else allowed_cpus()))
    return Need(case=cases[-1].name, cores=cores, gpus=cards, timed=timed)


def chore(what: str, on_wait: Callable[[str], None]) -> contextlib.AbstractContextManager[object]:
    """A turn for heavy work that belongs to no case."""
    return claims.hold(Need(case=what, cores=set(map(core_of, allowed_cpus())), gpus=set(), timed=False), on_wait, bool)


@contextlib.contextmanager
def pinned(slot: Slot | None) -> Iterator[None]:
    """Keeps this thread, and the processes that it starts, on the slot's cores."""
    with contextlib.ExitStack() as stack:
        if slot and sys.platform == "linux":
            stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
            os.sched_setaffinity(0, slot.cpus)
        yield


def _listed(specs: list[str], cores: list[list[int]]) -> list[Slot]:
    wanted: list[tuple[str | None, int, str | None]] = []
    for spec in specs:
        if spec in _VISIBLE:
            if not _count(spec):
                raise InputError(f"--slots: this machine has no {spec} GPU. `jitlap doctor` shows what it has")
            wanted += [(spec, index, None) for index in range(_count(spec))]
        elif match := re.fullmatch(rf"(cuda|rocm):(\d{{1,3}})(?:@({_CPUS}))?|(?:cpu:)?({_CPUS})", spec, re.ASCII):
            wanted.append((match[1], int(match[2] or 0), match[3] or match[4]))
        else:
            raise InputError(f"--slots: {spec!r} is not a slot. {_FORMS}")
    for kind, index, _ in wanted:
        if kind and 0 < _count(kind) <= index:
            raise InputError(
                f"--slots: there is no {kind}:{index}, only {_count(kind)} of that kind. Give a lower index"
            )
    # A GPU's share of the cores does not depend on which others are named, so that two commands can run side by side.
    sizes = {kind: max([_count(kind), *(index + 1 for own, index, _ in wanted if own == kind)]) for kind in _VISIBLE}
    places = [(kind, index) for kind, size in sizes.items() for index in range(size)]
    if len(places) > len(cores) and not all(cpus for *_, cpus in wanted):
        raise InputError(
            f"--slots: {len(cores)} cores are too few for {len(places)} GPUs. Name each one's, as in cuda:0@0"
        )
    slots = []
    for kind, index, cpus in wanted:
        share = _cpus(cpus) if cpus else _share(cores, places.index((str(kind), index)), len(places))
        slots.append(Slot(share, kind, (index,) if kind else ()))
    return slots


def _cpus(text: str) -> tuple[int, ...]:
    spans = [list(map(int, span.split("-"))) for span in text.split("+")]
    cpus = tuple(sorted({cpu for span in spans for cpu in range(span[0], span[-1] + 1)}))
    if not cpus or not set(cpus) <= set(allowed_cpus()):
        raise InputError(
            f"--slots: {text} is not among the CPUs that jitlap may use here, {Slot(tuple(allowed_cpus())).name}"
        )
    return cpus


def _share(cores: list[list[int]], at: int, count: int) -> tuple[int, ...]:
    size = len(cores) // count
    return tuple(sorted(cpu for core in cores[at * size : (at + 1) * size] for cpu in core))


def _count(kind: str) -> int:
    for name in reversed(_VISIBLE[kind]):
        if name in os.environ:
            return len([device for device in os.environ[name].split(",") if device.strip() not in ("", "-1")])
    return sum(KINDS.get(gpu.vendor) == kind for gpu in gpus())


def _physical(kind: str, index: int, variables: Mapping[str, str]) -> str:
    """The machine's own number, or the UUID, of what a process with these variables knows by this index."""
    device = str(index)
    for name in reversed(_VISIBLE[kind]):
        listed = variables[name].split(",") if name in variables else []
        if device.isdecimal() and int(device) < len(listed):
            device = listed[int(device)].strip()
    return device
