"""The kernels that a replay saves as a reference.

`.jitlap/references/NAME/COMMIT.json.gz` is gzipped JSON. The file's name has `-dirty` after uncommitted changes, and is
`none` outside a repository.

- `format`, `jitlap`, `name`, `commit`, `dirty`, `saved`, `machine`: what wrote it, where and when.
- `cases[]`: the `key` that it is found by, its `result`, and its `capture`.
- `capture`: `kernels` and `nodes`, whether the compiler `autotunes`, and whether it `varies` from one compile to the
  next.
- `kernels[]`: `name`, `text`, `kind`, `language`, `launches`, `layer`, `shapes`, an estimate of its `work`, and the
  `size` of its machine code if known.
- `nodes[]`: each launch and input, and the outputs: its `name`, `stage`, `layer`, `shapes` and `detail` (offsets and
  constants), the index of its `kernel`, and those of the nodes that are its `inputs`.
"""

from datetime import datetime

from pydantic import Field

from jitlap.record.base import Record
from jitlap.record.job import FORMAT
from jitlap.record.kernels import Capture
from jitlap.record.machine import Machine
from jitlap.record.result import Result

LABELLED = 12
"""The digits of its commit that a reference is known by."""


class SavedCase(Record):
    key: str
    result: Result
    capture: Capture | None


class KernelReference(Record):
    format: int = FORMAT
    name: str
    commit: str | None
    dirty: bool
    saved: datetime
    jitlap: str
    machine: Machine
    cases: list[SavedCase] = Field(min_length=1)

    @property
    def label(self) -> str:
        return f"{self.name}@{self.commit[:LABELLED]}" if self.commit else self.name
