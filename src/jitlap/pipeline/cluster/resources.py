"""What an agent offers and what a case asks for, in the same words. Each is one of Dask's resources."""

import ctypes.util
import importlib.util
from collections import Counter
from collections.abc import Iterable, Sequence

from jitlap import __version__
from jitlap.host.gpus import KINDS
from jitlap.host.slots import Slot
from jitlap.record.case import Case
from jitlap.record.machine import Machine
from jitlap.suite import registry, workloads

VERSION = f"jitlap {__version__}"

_LIBRARIES = {"vulkan": "vulkan", "opencl": "OpenCL"}
_OWN_BUILD = ("python", "pip", "git", "launcher")


def offered(machine: Machine, slots: Sequence[Slot], labels: Iterable[str], backends: Sequence[str]) -> list[str]:
    """Without importing a compiler. A third party's backend is assumed to have its own."""
    counts = Counter(KINDS[gpu.vendor] for gpu in machine.gpus)
    if any(slot.kind for slot in slots):
        counts = Counter(str(slot.kind) for slot in slots if slot.kind)
    counts.update(["cpu", *(kind for kind, library in _LIBRARIES.items() if ctypes.util.find_library(library))])
    installed = [
        name for name, plugin in registry.backends().items() if not plugin.is_built_in or registry.is_installed(name)
    ]
    return [
        VERSION,
        *(f"label {label}" for label in labels),
        *(f"backend {name}" for name in backends or installed),
        *(f"device {kind}:{index}" for kind, count in counts.items() for index in range(count)),
        *(["PyTorch"] if importlib.util.find_spec("torch") else []),
        *(["several slots"] if len(slots) > 1 else []),
    ]


def needed(cases: Sequence[Case], agents: Sequence[frozenset[str]]) -> frozenset[str]:
    """A case that names a build may bring its own compiler, so it asks for one only if some agent has that."""
    needs, likely = {VERSION}, set[str]()
    for case in cases:
        settings, kind = case.settings, case.device_kind
        needs |= {f"label {label}" for label in str(settings.get("label", "")).split("+") if label}
        needs |= {"several slots"} if case.runs_copies else set()
        if kind:
            last = int(str(settings["device"]).partition(":")[2] or 0) + int(settings.get("shard", 1)) - 1
            needs.add(f"device {kind}:{last if kind in KINDS.values() else 0}")
        if "command" not in settings:
            own = {f"backend {settings['backend']}", *(["PyTorch"] if workloads.recipe(case).function else [])}
            (likely if any(key in settings for key in _OWN_BUILD) else needs).update(own)
    for more in (likely, likely & {"PyTorch"}):
        if any(needs | more <= offers for offers in agents):
            return frozenset(needs | more)
    return frozenset(needs)


def lack(needs: frozenset[str], agents: Sequence[frozenset[str]]) -> str:
    """Why none of these agents will do."""
    if not agents:
        return "no agent has joined the cluster. Start one with `jitlap agent`"
    absent = sorted(needs.difference(*agents))
    what = " or ".join(absent) if absent else f"all of: {', '.join(sorted(needs - {VERSION}))}"
    return f"no agent has {what}. `jitlap agents` lists what each has"
