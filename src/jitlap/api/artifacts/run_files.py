"""Reads the logs and artifacts that a record names, from its folder or from the artifact store, and nothing else."""

import contextlib
import re
import tempfile
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from jitlap.errors import ArtifactError
from jitlap.record.job import JobRecord
from jitlap.record.manifest import Blob, is_inside
from jitlap.store.run_folder import runs_folder

if TYPE_CHECKING:
    from jitlap.store.artifacts.artifact_store import ArtifactStore

MOST_BYTES = 64 << 20


class RunFiles:
    """A record may come from anywhere, so its paths count only as far as they lie inside its own folder."""

    def __init__(
        self, record: JobRecord, artifact_store: "ArtifactStore | None" = None, folder: Path | None = None
    ) -> None:
        self._record, self._artifact_store = record, artifact_store
        self._folder = folder or (runs_folder() / record.id if re.fullmatch(r"\w[\w.-]*", record.id) else None)

    def name(self, path: str | None) -> str | None:
        """The path from the run's folder on, if the file is there."""
        match = re.search(rf"(?:^|/){re.escape(self._record.id)}/((?:logs|artifacts)/.+)$", path or "")
        if not match or not is_inside(match[1]):
            return None
        size = local.stat().st_size if (local := self._local(match[1])) else None
        size = self._stored[match[1]].size if size is None and match[1] in self._stored else size
        return match[1] if size is not None and size <= MOST_BYTES else None

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self.name, self._record.files()))))

    def read(self, name: str) -> bytes | None:
        """`name` is one of `names`."""
        with contextlib.suppress(OSError, ArtifactError):
            if local := self._local(name):
                return local.read_bytes()
            if self._artifact_store and name in self._stored:
                with tempfile.TemporaryDirectory(prefix="jitlap-") as scratch:
                    self._artifact_store.fetch({"file": self._stored[name]}, Path(scratch))
                    return Path(scratch, "file").read_bytes()
        return None

    def _local(self, name: str) -> Path | None:
        with contextlib.suppress(OSError, RuntimeError):
            if self._folder and (path := self._folder.resolve() / name).is_file() and path.resolve() == path:
                return path
        return None

    @cached_property
    def _stored(self) -> dict[str, Blob]:
        from jitlap.store.artifacts.transfer import run_name

        manifest = self._artifact_store.manifest(run_name(self._record.id)) if self._artifact_store else None
        return manifest.files if manifest else {}
