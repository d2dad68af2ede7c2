"""Writes one record as HTML, Markdown or JUnit XML."""

import os
from pathlib import Path

from jitlap.api.artifacts.run_files import RunFiles
from jitlap.jobs.views import outline
from jitlap.record.job import JobRecord
from jitlap.report.junit import junit as as_junit
from jitlap.report.markdown import markdown as as_markdown
from jitlap.store import storage
from jitlap.store.files import whole_text
from jitlap.store.storage import Db

OptionalPath = str | os.PathLike[str] | None


def write_report(
    record: JobRecord,
    *,
    html: OptionalPath = None,
    markdown: OptionalPath = None,
    junit: OptionalPath = None,
    strict: bool = False,
    folder: OptionalPath = None,
    artifacts: Db = None,
) -> None:
    """Writes a job's record as one HTML file that needs nothing else, as Markdown, or as JUnit XML.

    `strict` is as for the exit status. The page takes its logs and pictures from the run's `folder`, by default
    `.jitlap/runs/ID/`, or from the store `artifacts`.
    """
    for path, write in ((markdown, as_markdown), (junit, as_junit)):
        if path:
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
        alone = rendering.inlined(["page.js", "filters.js", "plotly.js", "charts.js"])
        page = record_page(
            record, files, strict=strict, root=None, alone=alone, commit_url=commit_page(None), built=None
        )
        _write(html, page)


def _write(path: str | os.PathLike[str], text: str) -> None:
    with whole_text(Path(path)) as file:
        file.write(text.encode(errors="replace").decode())
