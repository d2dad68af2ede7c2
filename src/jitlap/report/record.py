"""Shows any stored record."""

from rich.console import Console

from jitlap.record.ab import Ab
from jitlap.record.bisection import Bisection
from jitlap.record.run import Run
from jitlap.report.comparisons import show_ab, show_bisection
from jitlap.report.table import show_run


def show_record(console: Console, record: Run | Ab | Bisection) -> None:
    if isinstance(record, Run):
        show_run(console, record)
    elif isinstance(record, Ab):
        show_ab(console, record)
    else:
        show_bisection(console, record)
