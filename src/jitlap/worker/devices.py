"""The device that a backend ended up on."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Device:
    """`uuid` or `pci_bus_id` tells which GPU it is. An index would not, since each library counts in its own order."""

    name: str
    uuid: str | None = None
    pci_bus_id: str | None = None
    is_emulated: bool = False  # whether the CPU does its work
