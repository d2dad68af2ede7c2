"""What a pack holds.

It is a `.tar.zst` that ends in a frame that zstd skips. Its first file, `pack.json`, has the `format`, the builder's
`machine` and `source`, the `cases`, and the SHA-256 of all other `files`. Those are under `bundles/`, `programs/`,
`files/`, `trees/` and `hub/`.
"""

from datetime import datetime

from jitlap.record.base import Record
from jitlap.record.case import Settings
from jitlap.record.job import FORMAT
from jitlap.record.machine import Machine, Source
from jitlap.record.manifest import Blob, Inside
from jitlap.record.result import Compiler, Status


class PackedFile(Blob):
    is_executable: bool = False


class PackedCase(Record):
    """Its paths are folders of the pack."""

    case: str
    settings: Settings
    implied: list[str]
    known_failure: tuple[str, str | None] | None = None
    status: Status = "ok"
    reason: str | None = None
    folder: Inside = "files"
    tree: Inside | None = None
    commit: str | None = None
    import_roots: list[Inside] = []
    bundle: Inside | None = None
    workload_digest: str | None = None
    program: Inside | None = None
    compiler: Compiler | None = None
    compile_ns: dict[str, int] = {}
    cpu_features: list[str] | None = None  # that its program needs, if that is for the CPU


class Contents(Record):
    format: int = FORMAT
    jitlap: str
    made: datetime
    suite: str | None
    machine: Machine
    system: str
    source: Source
    arguments: list[str]
    pass_env: list[str]
    cases: list[PackedCase]
    files: dict[Inside, PackedFile] = {}
