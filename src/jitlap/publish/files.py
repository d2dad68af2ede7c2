"""Writes one record as HTML, Markdown or JUnit XML."""

import os
from pathlib import Path

from jitlap.api.artifacts.run_files import RunFiles
from jitlap.errors import InputError
from jitlap.record.kinds import Stored
from jitlap.report.junit import junit as as_junit
from jitlap.report.markdown import markdown as as_markdown
from jitlap.report.outline import Outlined, outline
from jitlap.store import storage
from jitlap.store.files import whole_text
from jitlap.store.storage import Db

File = str | os.PathLike[str] | None


def write_report(
    record: Stored,
    *,
    html: File = None,
    markdown: File = None,
    junit: File = None,
    strict: bool = False,
    folder: File = None,
    artifacts: Db = None,
) -> None:
    """Writes a job's record as one HTML file that needs nothing else, as Markdown, or as JUnit XML.

    The last two are for `run`, `ab` and `replay`, and `strict` is as for their exit status. The page takes its logs
    and pictures from the run's `folder`, by default `.jitlap/runs/ID/`, or from the store `artifacts`.
    """
    if (markdown or junit) and not isinstance(record, Outlined):
        raise InputError(f"{record.id} is a record of `jitlap {record.kind}`, which has no such report. Use --html")
    for path, write in ((markdown, as_markdown), (junit, as_junit)):
        if path and isinstance(record, Outlined):
            _write(path, write(outline(record, strict)))
    if html:
        from jitlap.dashboard import rendering
        from jitlap.dashboard.record_page import record_page
        from jitlap.dashboard.site import commit_page
        from jitlap.store.artifacts import location

        home = Path(folder) if folder else None
        files = RunFiles(record, None, home)
        if not files.names and not record.artifacts_error:
            files = RunFiles(record, storage.open_artifacts(location.find(artifacts)), home)
        alone = rendering.inlined(["filters.js", "plotly.js", "charts.js"])
        page = record_page(
            record, files, strict=strict, root=None, alone=alone, commit_url=commit_page(None), built=None
        )
        _write(html, page)


def _write(path: str | os.PathLike[str], text: str) -> None:
    with whole_text(Path(path)) as file:
        file.write(text.encode(errors="replace").decode())
