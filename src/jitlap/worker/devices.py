"""The device that a backend ended up on."""

from __future__ import annotations

from dataclasses import dataclass

from jitlap.worker.errors import Unavailable


@dataclass(frozen=True)
class Device:
    """`uuid` or `pci_bus_id` tells which GPU it is. An index would not, since each library counts in its own order."""

    name: str
    uuid: str | None = None
    pci_bus_id: str | None = None
    is_emulated: bool = False  # whether the CPU does its work


def absent(device: str, shard: int, count: int, compiler: str) -> Unavailable:
    """For a compiler that sees `count` devices of the right kind, which are too few."""
    kind, _, index = device.partition(":")
    asked = f"shard={shard} from {kind}:{index or 0} on" if shard > 1 else device
    mend = "Lower the index or shard" if shard > 1 else "Choose a lower index"
    return Unavailable(f"{compiler} sees {count} {kind} device{'' if count == 1 else 's'}, too few for {asked}. {mend}")
