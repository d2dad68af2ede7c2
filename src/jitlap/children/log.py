"""A case's log: what its processes print, with secrets hidden and a bound on its size."""

from collections.abc import Iterable
from pathlib import Path
from types import TracebackType

from jitlap.record.secrets import HIDDEN
from jitlap.store.files import named

KEPT = 1_000_000
"""Bytes kept from the start, and again from the end."""

_LONGEST_LINE = 1 << 16


class Log:
    def __init__(self, path: Path, secrets: Iterable[str]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._file = path.open("wb")
        self.secrets = sorted((secret.encode(errors="surrogateescape") for secret in secrets), key=len, reverse=True)
        self._unfinished = b""  # a secret may arrive in two pieces, so only whole lines are written
        self._end = bytearray()
        self._size = 0

    def write(self, data: bytes) -> None:
        data = self._unfinished + data
        for secret in self.secrets:
            data = data.replace(secret, HIDDEN.encode())
        cut = max(data.rfind(b"\n") + 1, len(data) - _LONGEST_LINE)
        self._unfinished = data[cut:]
        self._keep(data[:cut])

    def say(self, text: str) -> None:
        """Adds a line of jitlap's own."""
        self.write((b"\n" if self._unfinished else b"") + f"[jitlap] {text}\n".encode(errors="replace"))

    def last_words(self) -> str:
        """The end of what was printed since jitlap's last line."""
        return bytes(self._end[-8192:] + self._unfinished[-8192:]).decode(errors="replace").rpartition("[jitlap] ")[2]

    def _keep(self, data: bytes) -> None:
        if self._size < KEPT:
            with named(self.path):
                self._file.write(data[: KEPT - self._size])
                self._file.flush()
        self._size += len(data)
        self._end += data
        if len(self._end) > 2 * KEPT:
            del self._end[:-KEPT]

    def __enter__(self) -> "Log":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        with named(self.path), self._file:
            self._keep(self._unfinished)
            if (unwritten := self._size - KEPT) > KEPT:
                self._file.write(f"\n[jitlap] {unwritten - KEPT:,} bytes of output are left out here\n".encode())
            if unwritten > 0:
                self._file.write(self._end[-min(unwritten, KEPT) :])
