"""The page of one record, with its logs and pictures. Its job has the template."""

import base64
import hashlib
import posixpath
from collections.abc import Callable
from typing import Any, NamedTuple

from jitlap.api.artifacts.run_files import RunFiles
from jitlap.dashboard import charts, diffs, rendering
from jitlap.jobs.views import view_of
from jitlap.record.job import JobRecord
from jitlap.record.kernels import KernelChange
from jitlap.report import words

_LOG_END = 8_000  # bytes from each end of a log
_ROOM = 12 << 20  # for the logs, pictures and diffs in one page
_LARGEST_PICTURE = 3 << 20
_DIFF_ROW_BYTES = 300
_PICTURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"<svg": "image/svg+xml"}


class Attached(NamedTuple):
    name: str
    link: str | None
    text: str | None = None
    picture: str | None = None


def file_key(name: str) -> str:
    """What a file is published as. Whatever it holds, no browser takes it for a page."""
    base = "".join(char if char.isascii() and char.isalnum() else "-" for char in posixpath.basename(name))[:80]
    ending = "json" if name.endswith(".json") else "txt" if is_text(name) else "bin"
    return f"{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}-{base}.{ending}"


def is_text(name: str) -> bool:
    return name.endswith((".log", ".txt", ".diff", ".json", ".csv"))


class _Attachments:
    """Fills the page in the order in which it asks, until there is no room."""

    def __init__(self, files: RunFiles, link: Callable[[str], str | None]) -> None:
        self._files, self._link, self._room = files, link, _ROOM

    def log(self, path: str | None) -> Attached | None:
        if not (name := self._files.name(path)):
            return None
        if self._room <= 0:
            return Attached(name, self._link(name))
        data = self._files.read(name) or b""
        if (left := len(data) - 2 * _LOG_END) > 0:
            data = data[:_LOG_END] + f"\n[jitlap] {left:,} bytes are left out here\n".encode() + data[-_LOG_END:]
        self._room -= len(data)
        return Attached(name, self._link(name), data.decode(errors="replace"))

    def file(self, path: str | None) -> Attached:
        """A picture goes into an `img`, where not even SVG can run a script."""
        if not (name := self._files.name(path)):
            return Attached(posixpath.basename(path or ""), None)
        may_show = self._room > 0 and name.lower().endswith((".png", ".jpg", ".jpeg", ".svg"))
        data, picture = (self._files.read(name) if may_show else None) or b"", None
        start = data[data.find(b"<svg", 0, 500) :] if name.endswith(".svg") else data
        kind = next((kind for magic, kind in _PICTURES.items() if start.startswith(magic)), None)
        if kind and len(data) <= _LARGEST_PICTURE:
            picture = f"data:{kind};base64,{base64.b64encode(data).decode()}"
            self._room -= len(picture)
        return Attached(posixpath.basename(name), None if picture else self._link(name), picture=picture)

    def diff(self, change: KernelChange) -> tuple[list[Any], int]:
        rows, left = diffs.side_by_side(change.diff) if self._room > 0 else ([], change.diff.count("\n"))
        self._room -= _DIFF_ROW_BYTES * len(rows) + min(len(change.diff), 1000 * len(rows))
        return rows, left


def record_page(
    record: JobRecord,
    files: RunFiles,
    link: Callable[[str], str | None] = lambda _: None,
    strict: bool = False,
    site: Any = None,
    **frame: Any,
) -> str:
    """`link` gives the address of a whole file. A page that is part of a `site` also tells what changed there."""
    results, view = record.all_results(), view_of(record)
    compilers = (result.compiler for result in results if result.compiler)
    return rendering.render(
        f"{record.kind}/page",
        record=record,
        view=view,
        site=site,
        outline=(outline := view.outline(record, strict)),
        ranked=[(finding, finding.outcome) for finding in outline.gravest_first if finding.outcome],
        machines=words.machines(record.machine, results),
        compilers={compiler.model_dump_json(exclude={"options"}): compiler for compiler in compilers}.values(),
        attached=_Attachments(files, link),
        charts=charts,
        **frame,
    )
