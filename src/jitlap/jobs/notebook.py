"""Shows a record to someone who holds it in Python."""

import io

from rich.console import Console

from jitlap.jobs.views import outline, view_of
from jitlap.record.job import JobRecord
from jitlap.report.html_table import html_table


def headline(record: JobRecord) -> str:
    return outline(record).headline


def table(record: JobRecord, full: bool) -> str:
    console = Console(file=(text := io.StringIO()), highlight=False, force_jupyter=False, force_terminal=False)
    view_of(record).show_record(console, record, full)
    return text.getvalue().rstrip()


def html(record: JobRecord) -> str:
    return html_table(outline(record))
