"""A case's share of a pack that has been unpacked."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from jitlap.record.machine import Machine
from jitlap.record.pack import PackedCase
from jitlap.vcs.tree import Tree
from jitlap.worker.bundle import Bundle

HUB = "hub"


@dataclass(frozen=True)
class Packed:
    home: Path
    entry: PackedCase
    builder: Machine

    @cached_property
    def bundle(self) -> Bundle:
        return Bundle.read(self.home / str(self.entry.bundle))

    @property
    def program(self) -> Path | None:
        return self.home / self.entry.program if self.entry.program else None

    @property
    def tree(self) -> Tree | None:
        if self.entry.tree is None:
            return None
        root = self.home / self.entry.tree
        return Tree(root, root, self.entry.commit, [self.home / name for name in self.entry.import_roots])

    @property
    def variables(self) -> dict[str, str]:
        return {"HF_HUB_CACHE": str(self.home / HUB), "HF_HUB_OFFLINE": "1"} if (self.home / HUB).is_dir() else {}
