"""Shows the record of any job, through the `view` module in that job's folder."""

from importlib import import_module
from typing import Any, Protocol

from rich.console import Console

from jitlap.record.job import JobRecord
from jitlap.report.outline import Outline


class View(Protocol):
    def show_record(self, console: Console, record: Any, full: bool) -> None:
        """On the terminal. With `full`, nothing is folded."""

    def outline(self, record: Any, strict: bool) -> Outline:
        """For Markdown, JUnit, GitHub and the top of its page. `page.html` beside it has the rest of that."""


def view_of(record: JobRecord) -> View:
    view: View = import_module(f"jitlap.jobs.{record.kind}.view")
    return view


def outline(record: JobRecord, strict: bool = False) -> Outline:
    return view_of(record).outline(record, strict)
