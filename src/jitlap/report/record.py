"""Shows any stored record."""

from rich.console import Console

from jitlap.jobs.ab.view import show_ab, show_bisection
from jitlap.jobs.profile.view import show_profile
from jitlap.jobs.run.table import show_run
from jitlap.record.ab import Ab
from jitlap.record.kinds import Stored
from jitlap.record.profile import Profile
from jitlap.record.replay import Replay
from jitlap.record.run import Run
from jitlap.record.streamed import StreamedRecord
from jitlap.report.imports import show_imported_run
from jitlap.report.kernels import show_replay


def show_record(console: Console, record: Stored, full: bool = False) -> None:
    if isinstance(record, Run) and record.imported:
        show_imported_run(console, StreamedRecord(record))
    elif isinstance(record, Run):
        show_run(console, record)
    elif isinstance(record, Ab):
        show_ab(console, record, full)
    elif isinstance(record, Replay):
        show_replay(console, record, full)
    elif isinstance(record, Profile):
        show_profile(console, record, full)
    else:
        show_bisection(console, record, full)
